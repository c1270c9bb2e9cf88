import OpenAI from "openai";

const lookupOrder = {
  name: "lookup_order",
  parameters: { type: "object", properties: { order: { type: "string" } } },
  parse: JSON.parse,
  function: ({ order }) => `${order} shipped`,
};

for (const stream of [false, true]) {
  const runner = new OpenAI().chat.completions.runTools({
    model: "gpt-4o-mini",
    stream,
    messages: [{ role: "user", content: "Where is order A17?" }],
    tools: [{ type: "function", function: lookupOrder }],
  });
  console.log(await runner.finalContent());
}
