export type { Caller } from "./caller.js";
export { Client, type Options } from "./client.js";
export { type Config, configFromEnv, type Service } from "./config.js";
export { type Refusal, refusalOf } from "./error.js";
export { claimToken, secretText } from "./tokens.js";
