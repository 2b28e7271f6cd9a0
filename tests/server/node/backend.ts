// A back end in TypeScript, on the client that `test_node.py` generates from the server's OpenAPI document.

import { client } from "./client/client.gen.js";
import { add, createKey, erase, facts, ingest, listUsers, remember, search } from "./client/index.js";

declare const process: { argv: string[] };
const [baseUrl, serviceKey] = process.argv.slice(2);
client.setConfig({ baseUrl, auth: serviceKey });

const userId = "Zoë 王";
const asUser = { headers: { "Factkeep-User": encodeURIComponent(userId) }, throwOnError: true } as const;

await add({ ...asUser, body: { messages: [{ role: "user", content: "I keep bees." }], thread_id: "node" } });
await remember({ ...asUser, query: { project_id: "garden" }, body: { text: "The hives face south" } });
await ingest({ ...asUser, query: { name: "swarms.md" }, body: new Blob(["Swarms leave in May."]) });
const hits = await search({ ...asUser, body: { query: "When do swarms leave?", limit: 1 } });
const users = await listUsers({ query: { find: "zoë 王" }, throwOnError: true });

const made = await createKey({ body: { user_id: userId }, throwOnError: true });
const own = await facts({ auth: made.data.key, throwOnError: true });
const nobody = await facts();
const receipt = await erase(asUser);
const afterwards = await facts({ auth: made.data.key });

console.log(
  JSON.stringify({
    cited: hits.data.map((hit) => hit.metadata.path),
    users: users.data.map((user) => user.user_id),
    facts: own.data.map((fact) => fact.text),
    nobody: nobody.error?.detail.includes("Factkeep-User"),
    erased: receipt.data.facts,
    afterwards: afterwards.response.status,
  }),
);
