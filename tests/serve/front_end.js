// Plays a front end with the protocol's own client: node front_end.js ADDRESS STEPS
// A step has a message to `say`, or a `payload` for every open interrupt, or neither, to run again.
// With `hangUp`, it drops the connection at the first piece of text.

import { HttpAgent } from "@ag-ui/client";

const [url, steps] = process.argv.slice(2);
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

const agent = new HttpAgent({ url, initialMessages: [{ id: "mine", role: "system", content: "Be kind." }] });
const endings = [];
for (const [index, { say, payload, hangUp }] of JSON.parse(steps).entries()) {
  if (say) agent.addMessage({ id: `said-${index}`, role: "user", content: say });
  const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload }));
  await agent.runAgent(
    { resume },
    {
      onRunFinishedEvent: ({ outcome }) => void endings.push(outcome),
      onRunErrorEvent: ({ event }) => void endings.push(event.code),
      onTextMessageContentEvent: () => void (hangUp && agent.abortRun()),
    },
  );
}
console.log(JSON.stringify({ messages: agent.messages, endings, warnings }));
