// Small helpers for building the page. Text is only ever set as text, but for `markup`.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export const element = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

// The content security policy lets no other code turn a string into elements.
const asIs = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("markdown", asIs) ?? asIs;

/** The nodes of HTML that the server rendered from Markdown. */
export const markup = (html) => element("template", { innerHTML: policy.createHTML(html) }).content;
