// The messages that carry a secret or a token print as a placeholder, and leave their value out of every copy.

import { inspect } from "node:util";

import { isMessage } from "@bufbuild/protobuf";

import { type SecretText, SecretTextSchema } from "./gen/custody/credential_broker/v1/secret_pb.js";
import { type ClaimToken, ClaimTokenSchema } from "./gen/custody/journal/v1/run_pb.js";

class Sealed<Name extends string> {
  readonly $typeName: Name;
  readonly #value: string;

  constructor(typeName: Name, value: string) {
    this.$typeName = typeName;
    this.#value = value;
  }

  get value(): string {
    return this.#value;
  }

  toString(): string {
    return `${this.$typeName.slice(this.$typeName.lastIndexOf(".") + 1)}(..)`;
  }

  toJSON(): string {
    return this.toString();
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

/** Wraps a key or a password for a request. */
export function secretText(value: string): SecretText {
  return new Sealed(SecretTextSchema.typeName, value);
}

/** Wraps a token that another process with the same identity was given. */
export function claimToken(value: string): ClaimToken {
  return new Sealed(ClaimTokenSchema.typeName, value);
}

/** Wraps every token in a response, in place. */
export function seal<T extends object>(response: T): T {
  for (const [name, field] of Object.entries(response) as [string, unknown][]) {
    if (isMessage(field) && field.$typeName.endsWith("Token") && "value" in field) {
      Reflect.set(response, name, new Sealed(field.$typeName, String(field.value)));
    } else if (typeof field === "object" && field !== null && !(field instanceof Uint8Array)) {
      seal(field);
    }
  }
  return response;
}
