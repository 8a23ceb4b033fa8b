// Calls the three analyses, and imputes once more through the streaming RPC.
// Usage: node client.js HOST:PORT
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const CHUNK_BYTES = 1 << 20;

const proto = new URL("../../proto/arraywise/v1/analysis.proto", import.meta.url);
const definition = protoLoader.loadSync(fileURLToPath(proto), { enums: String, defaults: true });
const { AnalysisService } = grpc.loadPackageDefinition(definition).arraywise.v1;
const client = new AnalysisService(process.argv[2], grpc.credentials.createInsecure(), {
  "grpc.max_receive_message_length": -1,
});
const metadata = new grpc.Metadata();
if (process.env.ARRAYWISE_TOKEN) {
  metadata.set("authorization", `Bearer ${process.env.ARRAYWISE_TOKEN}`);
}

async function call(rpc, request) {
  const { result } = await promisify(client[rpc]).call(client, request, metadata);
  return Object.fromEntries(result.arrays.map((array) => [array.name, array]));
}

// The same request with its values as raw chunks, which suits a matrix of any size.
async function imputeInChunks({ values, ...shape }) {
  const stream = client.Run(metadata);
  stream.write({ header: { impute: { matrix: shape } } });
  const bytes = Buffer.from(Float64Array.from(values).buffer);
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    stream.write({ chunk: bytes.subarray(start, start + CHUNK_BYTES) });
  }
  stream.end();

  let result;
  const chunks = [];
  for await (const response of stream) {
    if (response.result) result = response.result;
    if (response.chunk) chunks.push(response.chunk);
  }
  const cellBytes = { ARRAY_TYPE_DOUBLE: 8, ARRAY_TYPE_INT32: 4, ARRAY_TYPE_BOOL: 1 };
  const raw = Buffer.concat(chunks);
  let start = 0;
  for (const { name, type, shape } of result.arrays) {
    const end = start + shape.reduce((a, b) => a * b, cellBytes[type] ?? 0);
    if (name === "completed") return new Float64Array(new Uint8Array(raw.subarray(start, end)).buffer);
    start = end;
  }
}

// Twenty rows follow a sine and twenty a sawtooth. Values run column by column.
const [rows, columns] = [40, 30];
const values = Array.from({ length: rows * columns }, (_, cell) => {
  const [row, column] = [cell % rows, Math.floor(cell / rows)];
  const pattern = row < 20 ? Math.sin(column / 3) : ((column * 7) % 11) / 5 - 1;
  return (1 + row / 40) * pattern + 0.05 * Math.sin(cell * cell);
});
const gap = 5 * rows;
const hidden = values[gap];
values[gap] = NaN;
const matrix = { rows, columns, values };

const { completed } = await call("Impute", { matrix });
const { d } = await call("RobustSVD", { matrix, options: { rank: { intValue: 2 } } });
const { labels } = await call("Cluster", { matrix, options: { k: { intValue: 2 } } });
const streamed = (await imputeInChunks(matrix))[gap];
const filled = completed.doubles[gap];
console.log(JSON.stringify({ hidden, filled, streamed, d: d.doubles, labels: labels.ints }));
client.close();
