// Renders each file's chart from the JSON in its <template>. User-supplied text is inserted only as textContent.

const MAX_LEVEL = 200, MISSING_LEVEL = 255; // byte values of a quantized sample, as in data.py
const CUE_THRESHOLD = 0.5;
const MAX_SAMPLE_GAP_S = 1.0; // a line is interrupted between samples that are further apart
const MIN_VIEW_DURATION_S = 1;
const EAGER_CHART_COUNT = 8; // later charts are created as they approach the viewport
const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const CHARACTER_WIDTH_PX = 6.6;
const BIN_WIDTH_PX = 10; // when zoomed out, a lane is aggregated into bins of this width

function appendElement(element, parent, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}
const appendHtml = (parent, tagName, attributes = {}, text) =>
  appendElement(document.createElement(tagName), parent, attributes, text);
const appendSvg = (parent, tagName, attributes = {}, text) =>
  appendElement(document.createElementNS("http://www.w3.org/2000/svg", tagName), parent, attributes, text);

async function decompressBase64(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

function formatTime(t, showTenths) {
  const tenths = Math.round(Math.abs(t) * 10), padTwoDigits = (value) => String(Math.floor(value)).padStart(2, "0");
  const hours = Math.floor(tenths / 36000), minutes = Math.floor(tenths / 600) % 60;
  const seconds = `${padTwoDigits((tenths % 600) / 10)}${showTenths ? `.${tenths % 10}` : ""}`;
  return `${hours ? `${hours}:${padTwoDigits(minutes)}` : minutes}:${seconds}`;
}

/** Return the index of the first of the sorted `items` whose time is greater than `t`. */
function bisectRight(items, t, getTime = (item) => item) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (getTime(items[middle]) <= t) low = middle + 1;
    else high = middle;
  }
  return low;
}
const getStart = (item) => item[0];
/** Return the `items` that start within the view, and the last one that starts before it. */
const sliceToView = (items, { from, to }) =>
  items.slice(Math.max(0, bisectRight(items, from, getStart) - 1), bisectRight(items, to, getStart));

/** Draw `text` truncated to `maxWidth` pixels, unless fewer than 4 characters would fit. */
function drawLabel(plot, text, x, maxWidth, y, attributes = {}) {
  const maxLength = Math.floor(maxWidth / CHARACTER_WIDTH_PX);
  if (maxLength < Math.min(text.length, 4)) return;
  appendSvg(plot, "text", { x, y, ...attributes }, text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);
}

// A lane is {title, height, draw(plot, view), getTooltip(t, view)}, with an optional className.

/** Return a lane of [start, state, end] `spans`. If they are too dense, each bin shows the fraction of each state. */
function createSpanLane(title, spans, getClassName, defaultTooltip) {
  const height = 26;
  const draw = (plot, view) => {
    const visibleSpans = sliceToView(spans, view), pathsByState = new Map();
    const toX = (t) => Math.min(Math.max(view.toX(t), 0), view.width);
    const addRectangle = (state, left, top, boxWidth, boxHeight) => {
      const path = `M${left.toFixed(1)} ${top.toFixed(1)}h${boxWidth.toFixed(1)}v${boxHeight.toFixed(1)}h${-boxWidth.toFixed(1)}z`;
      pathsByState.set(state, (pathsByState.get(state) ?? "") + path);
    };
    const isDense = visibleSpans.length > view.width / 4;
    if (isDense) {
      const states = [...new Set(visibleSpans.map((span) => span[1]))].sort(), bins = [];
      for (const [start, state, end] of visibleSpans)
        for (let bin = Math.floor(toX(start) / BIN_WIDTH_PX); bin * BIN_WIDTH_PX < toX(end); bin++)
          (bins[bin] ??= states.map(() => 0))[states.indexOf(state)] +=
            Math.min(toX(end) / BIN_WIDTH_PX, bin + 1) - Math.max(toX(start) / BIN_WIDTH_PX, bin);
      bins.forEach((fractions, bin) =>
        fractions.reduce((top, fraction, index) => {
          if (fraction) addRectangle(states[index], bin * BIN_WIDTH_PX, top, BIN_WIDTH_PX, fraction * height);
          return top + fraction * height;
        }, 0));
    } else for (const [start, state, end] of visibleSpans) addRectangle(state, toX(start), 0, toX(end) - toX(start), height);
    appendSvg(plot, "rect", { class: "span-background", width: view.width, height });
    for (const [state, d] of pathsByState) appendSvg(plot, "path", { class: `span ${getClassName(state)}`, d });
    if (!isDense)
      for (const [start, state, end] of visibleSpans)
        drawLabel(plot, state, toX(start) + 5, toX(end) - toX(start) - 8, 17, { class: `span-label ${getClassName(state)}` });
  };
  const getTooltip = (t) => {
    const span = spans[bisectRight(spans, t, getStart) - 1];
    return span && t <= span[2] ? span[1] : defaultTooltip;
  };
  return { title, height, draw, getTooltip };
}

/** Return a lane of [t, name] `events`. A name is drawn if it fits before the next event. */
function createEventLane(title, events, kind) {
  const height = kind === "gesture" ? 16 : 22;
  const draw = (plot, view) => {
    const visibleEvents = sliceToView(events, view).filter(([t]) => t >= view.from);
    const positions = visibleEvents.map(([t]) => view.toX(t));
    if (kind === "gesture") appendSvg(plot, "rect", { class: "lane-background", width: view.width, height });
    const isDense = visibleEvents.length > view.width / 12, tickWidth = isDense ? 1 : 2;
    const shape = kind === "action" && !isDense ? "m0 6l5 5l-5 5l-5 -5z" : `m-1 2h${tickWidth}v${height - 4}h-${tickWidth}z`;
    const d = [...new Set(positions.map(Math.round))].map((x) => `M${x} 0${shape}`).join("");
    appendSvg(plot, "path", { class: `event ${kind}`, d });
    visibleEvents.forEach(([, name], index) => {
      const x = positions[index], nextX = positions[index + 1] ?? view.width + 8;
      if (name) drawLabel(plot, name, x + 8, nextX - x - 14, 15, { class: kind });
    });
  };
  const getTooltip = (t, view) => {
    const tolerance = (5 * (view.to - view.from)) / view.width;
    const nearbyEvents = events.slice(bisectRight(events, t - tolerance, getStart), bisectRight(events, t + tolerance, getStart));
    const groups = Map.groupBy(nearbyEvents, ([, name]) => name ?? "●");
    return [...groups].map(([name, { length }]) => (length > 1 ? `${name} ×${length}` : name)).join(", ");
  };
  return { title, height, draw, getTooltip };
}

/** Return the series' contiguous runs, each a list of {x, min, mean, max} per pixel or bin, so peaks are preserved. */
function downsampleSeries({ times, gapCounts }, levels, view) {
  const runs = [], endIndex = Math.min(times.length, bisectRight(times, view.to) + 1);
  const secondsPerPixel = (view.to - view.from) / view.width, binWidth = secondsPerPixel > 0.7 ? BIN_WIDTH_PX : 1;
  const maxGap = Math.max(MAX_SAMPLE_GAP_S, 2 * binWidth * secondsPerPixel);
  let run, point, bin, sampleCount, previousTime = -Infinity, previousGapCount, followsMissing = false;
  for (let index = Math.max(0, bisectRight(times, view.from) - 1); index < endIndex; index++) {
    const level = levels[index], t = times[index], x = view.toX(t);
    if (level === MISSING_LEVEL) {
      followsMissing = true;
      continue;
    }
    const isDistant = followsMissing ? x - view.toX(previousTime) > 2 * binWidth : t - previousTime > maxGap;
    if (isDistant || gapCounts[index] !== previousGapCount) runs.push((run = [])); // a gap is visible at every zoom level
    if (!run.length || Math.floor(x / binWidth) !== bin) {
      run.push((point = { x, min: level, mean: level, max: level }));
      [bin, sampleCount] = [Math.floor(x / binWidth), 0];
    }
    point.min = Math.min(point.min, level);
    point.mean += (level - point.mean) / ++sampleCount;
    point.x += (x - point.x) / sampleCount;
    point.max = Math.max(point.max, level);
    [previousTime, previousGapCount, followsMissing] = [t, gapCounts[index], false];
  }
  return runs;
}

/** `samples` has each sample's time in `times`, and the number of gaps that end by then in `gapCounts`. */
function createSeriesLane(title, samples, seriesList, height) {
  const { times } = samples;
  const toY = (level) => (height - 2 - (level / MAX_LEVEL) * (height - 4)).toFixed(1);
  const formatPoints = (run, statistic) => run.map((point) => `${point.x.toFixed(1)} ${toY(point[statistic])}`).join("L");
  const draw = (plot, view) => {
    appendSvg(plot, "rect", { class: "lane-background", width: view.width, height });
    for (const { name, isCue, min, max, levels } of seriesList) {
      const runs = downsampleSeries(samples, levels, view), toLevel = (value) => ((value - min) / (max - min)) * MAX_LEVEL;
      const zeroY = toY(toLevel(0));
      const buildAreaPath = (statistic) =>
        runs.map((run) => `M${run[0].x} ${zeroY}L${formatPoints(run, statistic)}V${zeroY}z`).join("");
      const group = appendSvg(plot, "g", { class: isCue ? "cue" : `score ${name}`, "data-series": name });
      if (isCue) {
        const thresholdY = toY(toLevel(CUE_THRESHOLD));
        appendSvg(group, "path", { class: "area", d: buildAreaPath("max") + (min < 0 ? buildAreaPath("min") : "") });
        const clipRegion = appendSvg(group, "svg", { width: view.width, height: thresholdY });
        appendSvg(clipRegion, "path", { class: "above-threshold", d: buildAreaPath("mean") });
        appendSvg(group, "path", { class: "threshold", d: `M0 ${thresholdY}H${view.width}` });
      }
      appendSvg(group, "path", { class: "line", d: runs.map((run) => `M${formatPoints(run, "mean")}h0.1`).join("") });
    }
  };
  const getTooltip = (t) => {
    const index = bisectRight(times, t) - 1;
    if (index < 0 || t - times[index] > MAX_SAMPLE_GAP_S) return "";
    const formatValue = ({ name, isCue, min, max, levels }) =>
      `${isCue ? "" : `${name} `}${(min + (levels[index] / MAX_LEVEL) * (max - min)).toFixed(2)}`;
    return seriesList
      .filter(({ levels }) => levels[index] !== MISSING_LEVEL)
      .sort((a, b) => b.levels[index] - a.levels[index])
      .filter(({ levels }, rank) => !rank || (rank < 3 && levels[index] > 2))
      .map(formatValue)
      .join("\n");
  };
  return { title, height, draw, getTooltip };
}

function createAxisLane() {
  const draw = (plot, view) => {
    for (const t of view.ticks) {
      const text = formatTime(t, view.tickInterval < 1), halfWidth = (text.length * CHARACTER_WIDTH_PX) / 2;
      const x = Math.min(Math.max(view.toX(t), halfWidth), view.width - halfWidth);
      appendSvg(plot, "text", { x, y: 15, class: "tick" }, text);
    }
  };
  return { title: "time", height: 22, draw, getTooltip: (t) => formatTime(t, true), className: "axis" };
}

/** Return [heading, lanes] for each non-empty group of lanes. */
async function createLaneGroups(data) {
  const intervals = new Float64Array(await decompressBase64(data.intervals));
  const levels = new Uint8Array(await decompressBase64(data.levels));
  let milliseconds = 0;
  const times = intervals.map((interval) => (milliseconds += interval) / 1000);
  const samples = { times, gapCounts: times.map((t) => bisectRight(data.gaps, t, (gap) => gap[2])) };
  const seriesList = data.series.map((series, index) => ({ ...series, levels: levels.subarray(index * times.length) }));
  const createEmotionLane = (title, spans) =>
    createSpanLane(title, [...spans, ...data.gaps].sort((a, b) => a[0] - b[0]), (state) => state, "absent");
  const states = [...new Set(data.behaviors.flatMap((behavior) => behavior.states.map((span) => span[1])))];
  const cueSeries = seriesList.filter(({ isCue }) => isCue), scoreSeries = seriesList.filter(({ isCue }) => !isCue);
  return [
    ["", [createAxisLane(), ...(data.markers.length ? [createEventLane("markers", data.markers, "marker")] : [])]],
    ["Emotions", [
      createEmotionLane("primary", data.emotions),
      ...data.people.map(([id, spans]) => createEmotionLane(`person ${id}`, spans)),
      ...(scoreSeries.length ? [createSeriesLane("scores", samples, scoreSeries, 96)] : []),
    ]],
    ...data.behaviors.map(({ title, states: spans, actions }) => [title, [
      createSpanLane("state", spans, (state) => `state${states.indexOf(state) % 8}`, ""),
      createEventLane("actions", actions, "action"),
    ]]),
    ["Cues, darker above 0.5", cueSeries.map((series) => createSeriesLane(series.name, samples, [series], 34))],
    ["Gestures", data.gestures.map(([name, eventTimes]) => createEventLane(name, eventTimes.map((t) => [t]), "gesture"))],
  ].filter(([, lanes]) => lanes.length);
}

async function createChart(root) {
  const data = JSON.parse(root.querySelector("template").content.textContent), groups = await createLaneGroups(data);
  const toolbar = appendHtml(root, "div", { class: "toolbar" }), container = appendHtml(root, "div", { class: "lanes" });
  const rangeOutput = appendHtml(toolbar, "output"), view = { from: data.start, to: data.end, width: 0 };
  view.toX = (t) => ((t - view.from) / (view.to - view.from)) * view.width;
  const gridLayer = appendSvg(container, "svg", { class: "grid-layer", "aria-hidden": true });
  const lanes = groups.flatMap(([heading, groupLanes]) => {
    if (heading) appendHtml(container, "h4", {}, heading);
    return groupLanes.map((lane) => {
      const row = appendHtml(container, "div", { class: `lane ${lane.className ?? ""}` });
      appendHtml(row, "span", { class: "lane-title", title: lane.title }, lane.title);
      const plot = appendSvg(row, "svg", { height: lane.height, role: "img", "aria-label": lane.title });
      return { ...lane, plot, tooltip: appendHtml(row, "span", { class: "tooltip" }) };
    });
  });
  const cursor = appendHtml(container, "div", { class: "cursor", hidden: "" });

  function drawChart() {
    view.width = lanes[0].plot.getBoundingClientRect().width;
    if (!view.width) return;
    const minInterval = ((view.to - view.from) * 72) / view.width;
    view.tickInterval = TICK_INTERVALS_S.find((interval) => interval >= minInterval) ?? 86400 * Math.ceil(minInterval / 86400);
    const firstTick = Math.ceil(view.from / view.tickInterval), lastTick = Math.floor(view.to / view.tickInterval);
    view.ticks = Array.from({ length: lastTick - firstTick + 1 }, (_, index) => (firstTick + index) * view.tickInterval);
    const markerTimes = sliceToView(data.markers, view).map(getStart);
    const buildVerticalLines = (times) => times.map((t) => `M${Math.round(view.toX(t)) + 0.5} 0v9999`).join("");
    gridLayer.replaceChildren();
    appendSvg(gridLayer, "path", { class: "grid", d: buildVerticalLines(view.ticks) });
    if (markerTimes.length < view.width / 8)
      appendSvg(gridLayer, "path", { class: "marker-line", d: buildVerticalLines(markerTimes) });
    for (const lane of lanes) {
      lane.plot.replaceChildren();
      lane.draw(lane.plot, view);
    }
    rangeOutput.textContent = `${formatTime(view.from, true)} to ${formatTime(view.to, true)}`;
  }
  function setViewRange(from, to) {
    const duration = Math.min(Math.max(to - from, MIN_VIEW_DURATION_S), data.end - data.start);
    view.from = Math.min(Math.max((from + to - duration) / 2, data.start), data.end - duration);
    view.to = view.from + duration;
    drawChart();
  }
  const zoomView = (factor, t = (view.from + view.to) / 2) =>
    setViewRange(t - (t - view.from) * factor, t + (view.to - t) * factor);
  const panView = (fraction) =>
    setViewRange(view.from + fraction * (view.to - view.from), view.to + fraction * (view.to - view.from));
  const resetView = () => setViewRange(data.start, data.end);
  appendHtml(toolbar, "span", {}, "Drag across the chart to zoom in");
  for (const [text, label, onClick] of [
    ["←", "Earlier", () => panView(-0.5)], ["→", "Later", () => panView(0.5)],
    ["−", "Zoom out", () => zoomView(2)], ["+", "Zoom in", () => zoomView(0.5)], ["All", "Show all", resetView],
  ]) appendHtml(toolbar, "button", { type: "button", "aria-label": label, title: label }, text).onclick = onClick;

  let dragStartTime = null;
  const getPointerTime = ({ clientX }) => {
    const fraction = (clientX - lanes[0].plot.getBoundingClientRect().left) / view.width;
    return view.from + Math.min(Math.max(fraction, 0), 1) * (view.to - view.from);
  };
  /** Move the cursor and the tooltips to `t`, or hide them if it is null. */
  function moveCursor(t) {
    cursor.hidden = t === null;
    const x = t === null ? 0 : view.toX(t), dragStartX = dragStartTime === null ? x : view.toX(dragStartTime);
    container.classList.toggle("tooltips-left", x > view.width * 0.6);
    container.style.setProperty("--cursor-x", `${x}px`);
    cursor.style.cssText = `margin-left:${Math.min(x, dragStartX)}px;width:${Math.abs(x - dragStartX)}px`;
    for (const lane of lanes) lane.tooltip.textContent = t === null ? "" : lane.getTooltip(t, view);
  }
  container.onpointerdown = (event) => {
    if (event.button) return;
    container.setPointerCapture(event.pointerId);
    moveCursor((dragStartTime = getPointerTime(event)));
  };
  container.onpointermove = (event) => moveCursor(getPointerTime(event));
  container.onpointerup = (event) => {
    const [from, to] = [dragStartTime ?? getPointerTime(event), getPointerTime(event)].sort((a, b) => a - b);
    dragStartTime = null;
    if (view.toX(to) - view.toX(from) > 8) setViewRange(from, to);
    moveCursor(getPointerTime(event));
  };
  container.onpointercancel = () => moveCursor((dragStartTime = null));
  container.onpointerleave = (event) => event.pointerType === "mouse" && moveCursor(null);
  container.ondblclick = resetView;
  container.addEventListener("wheel", (event) => {
    if (event.ctrlKey) zoomView(Math.exp(Math.max(-0.5, Math.min(event.deltaY / 100, 0.5))), getPointerTime(event));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) panView(event.deltaX / view.width);
    else return;
    event.preventDefault();
  }, { passive: false });
  root.closest("section").onclick = ({ target }) => {
    if (!target.matches(".zoom")) return;
    const from = Number(target.dataset.from), to = Number(target.dataset.to), margin = (to - from) / 20;
    setViewRange(from - margin, to + margin);
    root.scrollIntoView({ block: "start" });
  };
  new ResizeObserver(drawChart).observe(container);
}

const lazyChartObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    lazyChartObserver.unobserve(target);
    createChart(target.querySelector(".chart"));
  }
}, { rootMargin: "100% 0px" });
document.querySelectorAll("section.file").forEach((section, index) =>
  index < EAGER_CHART_COUNT ? createChart(section.querySelector(".chart")) : lazyChartObserver.observe(section));
