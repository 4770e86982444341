export const $ = (selector) => document.querySelector(selector);

/** Create an element. String children are inserted as text, never as HTML. */
export function createElement(tagName, children, properties = {}) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...[children].flat());
  return element;
}

/** Show `message` in `target`, with its `backticked` parts as code. `target` is hidden if `message` is empty. */
export function setMessage(target, message) {
  target.hidden = !message;
  if (target.dataset.message === message) return; // a live region is announced on every write
  target.dataset.message = message;
  const parts = message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? createElement("code", part) : part));
  target.replaceChildren(createElement("span", parts));
}
