// What the pages' scripts share. Text goes in as text nodes. The only HTML is the server's, which escapes text.
window.mechtraceDom = {
  el(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children.flat().filter((child) => child instanceof Node || typeof child === "string"));
    return node;
  },
  count: (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`,
  urlWith(changes) {
    const query = new URLSearchParams(location.search);
    for (const [name, values] of Object.entries(changes)) {
      query.delete(name);
      for (const value of [values].flat()) if (value) query.append(name, value);
    }
    return location.pathname + (query.size ? `?${query}` : "");
  },
  async json(url, options) {
    try {
      return await (await fetch(url, options)).json();
    } catch {
      return { problem: "The server did not answer. Reload to try again." };
    }
  },
};
