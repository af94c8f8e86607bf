// Text reaches the page through append() only, so it stays text.
const maker = (namespace) => (tag, attributes = {}, ...children) => {
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.append(...children);
  return element;
};

export const html = maker("1999/xhtml");
export const svg = maker("2000/svg");
export const $ = (id) => document.getElementById(id);
