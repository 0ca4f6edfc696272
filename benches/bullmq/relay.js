// The peer: a relay on BullMQ that answers once Redis has the job, and delivers it with retries.
// It signs nothing and keeps no history.
// Arguments: its port, Redis's port, how many deliveries may be out, the receiver's URL.

import http from "node:http";
import { Queue, Worker } from "bullmq";

const [port, redisPort, inFlight, receiver] = process.argv.slice(2);
const IN_FLIGHT = Number(inFlight);
const connection = { host: "127.0.0.1", port: Number(redisPort), enableAutoPipelining: true };
const queue = new Queue("webhooks", {
  connection,
  streams: { events: { maxLen: 100 } },
  defaultJobOptions: {
    attempts: 25,
    backoff: { type: "exponential", delay: 1000 },
    removeOnComplete: true,
  },
});

/** @type {{body: string, response: http.ServerResponse}[]} */
let waiting = [];
let isStoring = false;

// As in a group commit, whatever arrives during one `addBulk` shares the next.
async function store() {
  isStoring = true;
  while (waiting.length > 0) {
    const batch = waiting;
    waiting = [];
    const status = await queue
      .addBulk(batch.map(({ body }) => ({ name: "hook", data: body })))
      .then(
        () => 200,
        () => 503,
      );
    for (const { response } of batch) response.writeHead(status, { "content-length": 0 }).end();
  }
  isStoring = false;
}

const server = http.createServer((request, response) => {
  /** @type {Buffer[]} */
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    waiting.push({ body: Buffer.concat(chunks).toString(), response });
    if (!isStoring) void store();
  });
});

const agent = new http.Agent({ keepAlive: true, maxSockets: IN_FLIGHT, maxFreeSockets: IN_FLIGHT });

/** @param {import("bullmq").Job<string>} job */
function deliver({ data }) {
  return new Promise((resolve, reject) => {
    const headers = {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(data),
    };
    const request = http.request(receiver, { method: "POST", agent, headers }, (response) => {
      const status = response.statusCode ?? 0;
      response
        .resume()
        .on("end", () => (status < 300 ? resolve(null) : reject(new Error(`HTTP ${status}`))));
    });
    request.on("error", reject).end(data);
  });
}

const worker = new Worker("webhooks", deliver, { connection, concurrency: IN_FLIGHT });
await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);
server.keepAliveTimeout = 0;
server.listen(Number(port), "127.0.0.1", 4096);
