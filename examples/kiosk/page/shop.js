// The ticket purchase flow. It is independent of the camera and the hub: replace it with your own task.

const DESTINATIONS = [
  { name: "Gull Island", cents: 450, travelMinutes: 15, intervalMinutes: 20, pier: 1 },
  { name: "Old Lighthouse", cents: 600, travelMinutes: 25, intervalMinutes: 30, pier: 1 },
  { name: "Seal Rocks", cents: 750, travelMinutes: 35, intervalMinutes: 60, pier: 2 },
  { name: "Pine Cove", cents: 500, travelMinutes: 20, intervalMinutes: 30, pier: 2 },
  { name: "Salt Market", cents: 300, travelMinutes: 10, intervalMinutes: 15, pier: 3 },
  { name: "North Sands", cents: 900, travelMinutes: 50, intervalMinutes: 60, pier: 3 },
];
const FARES = [
  { singular: "adult", plural: "adults", priceFactor: 1 },
  { singular: "child", plural: "children", priceFactor: 0.5 },
  { singular: "senior", plural: "seniors", priceFactor: 0.6 },
  { singular: "bicycle", plural: "bicycles", priceFactor: 0.4, isAddOn: true },
  { singular: "dog", plural: "dogs", priceFactor: 0.2, isAddOn: true },
];
const TRIP_PRICE_FACTORS = { Return: 1.8, "One way": 1 };
const MAX_COUNT_PER_FARE = 9;
const BOARDING_MINUTES = 3;
const DOUBLE_TAP_MS = 500;
const MS_PER_MINUTE = 60_000;

export const $ = (selector) => document.querySelector(selector);
export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const formatPrice = (cents) => (cents / 100).toLocaleString("en", { style: "currency", currency: "EUR" });
const formatTime = (time) => time.toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit" });
const cloneTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

/** The current screen and the visitor's selections. */
export const order = {};
let departures, unblockTimer;

/** Ignore taps for `DOUBLE_TAP_MS`, so the second tap of a double tap cannot hit a control that has just appeared. */
export function blockTaps() {
  document.body.classList.add("taps-blocked");
  clearTimeout(unblockTimer);
  unblockTimer = setTimeout(() => document.body.classList.remove("taps-blocked"), DOUBLE_TAP_MS);
}

/** Show `screen`, and focus its heading so that a screen reader starts there. */
export function showScreen(screen) {
  document.body.dataset.screen = order.screen = screen;
  for (const section of queryAll("main > section")) section.hidden = section.id !== screen;
  departures = DESTINATIONS.map(getNextDeparture);
  renderOrder();
  blockTaps();
  $(`#${screen} h1`)?.focus();
  document.dispatchEvent(new Event("screenchange"));
}

export function clearOrder() {
  const counts = FARES.map((_, index) => (index ? 0 : 1));
  Object.assign(order, { destination: null, departure: null, missedDeparture: false, trip: "Return", counts });
}

function getNextDeparture({ intervalMinutes }) {
  // Add elapsed time: Date.setMinutes() is ambiguous in the hour that repeats when daylight saving time ends.
  const time = new Date(), minute = time.getMinutes();
  const waitMinutes = Math.ceil((minute + BOARDING_MINUTES) / intervalMinutes) * intervalMinutes - minute;
  return new Date((Math.floor(time / MS_PER_MINUTE) + waitMinutes) * MS_PER_MINUTE);
}

function renderOrder() {
  const { destination, departure, missedDeparture, trip, counts } = order;
  const baseCents = (destination?.cents ?? 0) * TRIP_PRICE_FACTORS[trip];
  const prices = FARES.map(({ priceFactor }) => Math.round(baseCents * priceFactor));
  const personCount = counts.reduce((sum, count, index) => sum + (FARES[index].isAddOn ? 0 : count), 0);
  const passengers = FARES.flatMap(({ singular, plural }, index) =>
    counts[index] ? `${counts[index]} ${counts[index] > 1 ? plural : singular}` : [],
  ).join(", ");
  const total = formatPrice(prices.reduce((sum, price, index) => sum + price * counts[index], 0));
  const fields = destination
    ? { destination: destination.name, pier: destination.pier, departure: formatTime(departure), passengers, trip, total }
    : {};
  for (const element of queryAll("[data-field]")) element.textContent = fields[element.dataset.field] ?? "";
  $("#missed-notice").textContent = missedDeparture ? `That boat has left. The next is at ${fields.departure}.` : "";
  for (const radio of queryAll("#trip input")) radio.checked = radio.value === trip;
  queryAll("#destinations .schedule").forEach((element, index) => {
    element.textContent = `${DESTINATIONS[index].travelMinutes} min · next at ${formatTime(departures[index])}`;
  });
  queryAll(".fare").forEach((row, index) => {
    const [, priceLabel, decrementButton, countOutput, incrementButton] = queryAll("strong, span, button, output", row);
    priceLabel.textContent = formatPrice(prices[index]);
    // A live region is announced on every write, even of the same value.
    if (countOutput.value !== String(counts[index])) countOutput.value = counts[index];
    // Not `disabled`, which would drop the keyboard focus.
    decrementButton.ariaDisabled = counts[index] === 0 || (personCount === 1 && !FARES[index].isAddOn);
    incrementButton.ariaDisabled = counts[index] === MAX_COUNT_PER_FARE;
    // The simple view hides add-ons, except those in the order.
    row.classList.toggle("add-on", Boolean(FARES[index].isAddOn) && !counts[index]);
  });
}

DESTINATIONS.forEach((destination, index) => {
  const button = $("#destinations").appendChild(cloneTemplate("#destination-template"));
  button.firstElementChild.textContent = destination.name;
  button.lastElementChild.textContent = `${formatPrice(destination.cents)} one way`;
  button.onclick = () => {
    Object.assign(order, { destination, departure: departures[index], missedDeparture: false }); // as on the button
    showScreen("passengers");
  };
});

FARES.forEach(({ singular, plural }, index) => {
  const row = $("#fares").appendChild(cloneTemplate("#fare-template"));
  row.ariaLabel = row.querySelector("strong").textContent = plural;
  queryAll("button", row).forEach((button, buttonIndex) => {
    const isIncrement = buttonIndex === 1;
    button.ariaLabel = `One ${singular} ${isIncrement ? "more" : "fewer"}`;
    button.onclick = () => {
      if (button.ariaDisabled !== "true") order.counts[index] += isIncrement ? 1 : -1;
      renderOrder();
    };
  });
});

$("#trip").onchange = ({ target }) => {
  order.trip = target.value;
  renderOrder();
};
$("#buy").onclick = () => {
  order.missedDeparture = order.departure < new Date();
  if (order.missedDeparture) order.departure = getNextDeparture(order.destination);
  showScreen(order.missedDeparture ? "payment" : "ticket");
};
for (const button of queryAll("[data-target-screen]")) button.onclick = () => showScreen(button.dataset.targetScreen);
