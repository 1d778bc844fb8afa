import assert from "node:assert/strict";
import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
const [question, reworded] = ["How do I reset my PIN?", "How can I reset my PIN?"];
const chat = (content) => ({ model: "gpt-test", messages: [{ role: "user", content }] });

const answer = (await client.chat.completions.create(chat(question))).choices[0].message.content;
assert.equal(await client.chat.completions.stream(chat(reworded)).finalContent(), answer);

const first = await client.responses.create({ model: "gpt-test", input: question });
const hit = await client.responses.stream({ model: "gpt-test", input: reworded }).finalResponse();
assert.equal(hit.output[0].content[0].text, first.output_text);
await client.responses.create({ model: "gpt-test", input: "Why?", previous_response_id: hit.id });

const embed = () => client.embeddings.create({ model: "embed-test", input: [question, reworded] }).withResponse();
const [fresh, cached] = [await embed(), await embed()];
assert.equal(cached.response.headers.get("x-cache"), "hit");
assert.deepEqual(cached.data.data, fresh.data.data);
