import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const lookup_order = tool({
  inputSchema: z.object({ order: z.string() }),
  execute: ({ order }) => `${order} shipped`,
});

for (const model of [openai("gpt-4o-mini"), openai.chat("gpt-4o-mini"), anthropic("claude-haiku-4-5")]) {
  const task = { model, prompt: "Where is order A17?", tools: { lookup_order }, stopWhen: stepCountIs(2) };
  console.log((await generateText(task)).text);
  console.log(await streamText(task).text);
}
