// The calls that wait for the person: approvals, and the forms that a tool asks them to fill in.

import { byId, element, fromTemplate, setList, setText } from "./dom.js";

/** `decide` takes decisions by id. A card stays for as long as its question, with what was typed in it. */
export function showQuestions(questions, approvedOnesWait, decide) {
  byId("questions").hidden = !questions.length;
  setList(byId("cards"), questions, ({ id }) => id, (question) => card(question, decide));
  byId("several").hidden = questions.length < 2;
  setText(byId("count"), describe(questions));
  byId("approved-ones").hidden = !approvedOnesWait;
  const together = questions.filter(({ alone }) => !alone);
  const approveAll = byId("approve-all");
  approveAll.hidden = together.length < 2;
  approveAll.textContent = together.length < questions.length ? `Approve the ${together.length} with no warning or form` : "Approve all";
  approveAll.onclick = () => decide(Object.fromEntries(together.map(({ id }) => [id, { approved: true }])));
  byId("deny-all").onclick = () => {
    const cards = [...byId("cards").children];
    decide(Object.fromEntries(cards.map((each) => [each.dataset.key, denial(each)])));
  };
}

export const describe = ({ length }) => (length === 1 ? "A call is waiting for your approval." : `${length} calls are waiting for your approval.`);

const denial = (card) => ({ approved: false, reason: card.querySelector(".reason").value.toWellFormed() });

function card({ id, name, preview, isDiff, details, warning, form, inScript }, decide) {
  const node = fromTemplate("approval");
  const part = (selector) => node.querySelector(selector);
  node.ariaLabel = `Approval of ${name}`;
  part(".name").textContent = name;
  part(".warning").textContent = warning;
  part(".preview").classList.toggle("command", Boolean(preview) && !isDiff);
  const text = [preview, details].filter(Boolean).join("\n") || "No arguments.";
  for (const line of text.split("\n")) {
    const className = (isDiff && { "+": "added", "-": "removed" }[line[0]]) || "";
    part(".preview").append(element("span", { className, textContent: `${line}\n` }));
  }
  const read = form ? fillIn(node, name, form) : () => ({});
  part(".approve").onclick = () => part(".fields").reportValidity() && decide({ [id]: { approved: true, ...read() } });
  part(".fields").onsubmit = (event) => event.preventDefault();
  part(".rest").hidden = !inScript;
  part(".rest").onclick = () => decide({ [id]: { approved: true, rest: true } });
  part(".choices").onsubmit = (event) => {
    event.preventDefault();
    decide({ [id]: denial(node) });
  };
  return node;
}

/** Turn an approval into a tool's own question. Gives the function that reads the answer. */
function fillIn(node, name, { message, schema: { properties = {}, required = [] }, url }) {
  node.querySelector("h2").replaceChildren(element("code", { textContent: name }), " asks");
  node.querySelector(".approve").textContent = "Accept";
  node.querySelector(".deny").textContent = "Decline";
  node.querySelector(".reason").hidden = true;
  const fields = node.querySelector(".fields");
  fields.append(element("p", { textContent: message }));
  if (url) fields.append(element("a", { textContent: url, target: "_blank", rel: "noopener noreferrer", ...(/^https?:\/\//i.test(url) && { href: url }) }));
  const readers = Object.entries(properties).map(([key, schema]) => {
    const [input, read] = field(schema);
    input.required = required.includes(key) && schema.type !== "boolean";
    const label = element("label", { textContent: [schema.title ?? key, schema.description].filter(Boolean).join(": ") });
    fields.appendChild(label).append(input);
    return [key, read];
  });
  const answer = () => Object.fromEntries(readers.map(([key, read]) => [key, read()]));
  return () => (readers.length ? { answer: answer() } : {});
}

/** An input for a value of this schema, and a function that gives its value, if it has one. */
function field(schema) {
  const multiple = schema.type === "array";
  const one = (multiple && schema.items) || schema;
  const choices = one.enum?.map((value, at) => ({ const: value, title: one.enumNames?.[at] })) ?? one.oneOf ?? one.anyOf;
  if (choices) {
    const select = element("select", { multiple });
    const isDefault = (value) => [schema.default].flat().includes(value);
    if (!multiple) select.append(new Option("", ""));
    select.append(...choices.map((choice, at) => new Option(choice.title ?? choice.const, at, false, isDefault(choice.const))));
    const chosen = () => [...select.selectedOptions].filter(({ value }) => value).map(({ value }) => choices[value].const);
    return [select, () => (multiple ? chosen() : chosen()[0])];
  }
  if (schema.type === "boolean") {
    const box = element("input", { type: "checkbox", checked: schema.default === true });
    return [box, () => box.checked];
  }
  const isNumber = ["number", "integer"].includes(schema.type);
  const input = element("input", { type: isNumber ? "number" : "text", value: schema.default ?? "" });
  if (schema.type === "number") input.step = "any";
  return [input, () => (input.value === "" ? undefined : isNumber ? input.valueAsNumber : input.value.toWellFormed())];
}
