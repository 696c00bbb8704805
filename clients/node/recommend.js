// Usage: node recommend.js HOST:PORT DATASET URL...
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { GatewayService } from "./generated/taskrec/v1/gateway_pb.js";

const [address, dataset, ...urls] = process.argv.slice(2);
const key = process.env.TASKREC_API_KEY;

const gateway = createClient(GatewayService, createGrpcTransport({ baseUrl: `http://${address}` }));
const answer = await gateway.recommend(
  { dataset, urls, k: 3 },
  { timeoutMs: 5000, headers: key ? { authorization: `Bearer ${key}` } : {} },
);
for (const link of answer.links) console.log(link.demand, link.url);
