// Builds elements. A string only ever becomes a text node or an attribute's value, so memory is never read as HTML.

const maker =
  (create) =>
  (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    if (classes.length) element.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") element.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(element.style, value);
      else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
    }
    element.append(...children.flat(Infinity).filter(Boolean));
    return element;
  };

/** `h("p.quiet", {title: "optional"}, ...children)`. Children that are false or null are left out. */
export const h = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
