// A fleet's addresses, and the certificate to present to it.

export const SERVICES = ["journal", "retrieval", "sandbox_snapshot", "credential_broker", "audit"] as const;

/** A service, spelled as in its proto package. */
export type Service = (typeof SERVICES)[number];

/** Each service's `https://` URL, and the PEM files of the fleet's CA and of this workload's identity. */
export interface Config {
  urls: Record<Service, string>;
  ca: string;
  certificate: string;
  key: string;
}

/** Reads the variables that `custody env` prints. */
export function configFromEnv(role: "gateway" | "worker" | "operator" = "gateway"): Config {
  const identity = role === "gateway" ? "CUSTODY" : `CUSTODY_${role.toUpperCase()}`;
  return {
    urls: forEachService((service) => variable(`CUSTODY_${service.toUpperCase()}_URL`)),
    ca: variable("CUSTODY_CA"),
    certificate: variable(`${identity}_CERT`),
    key: variable(`${identity}_KEY`),
  };
}

export function forEachService<T>(make: (service: Service) => T): Record<Service, T> {
  return Object.fromEntries(SERVICES.map((service) => [service, make(service)])) as Record<Service, T>;
}

function variable(name: string): string {
  const value = process.env[name];
  if (!value) {
    throw new Error(`${name} is not set; \`custody env\` prints the variables for a local fleet`);
  }
  return value;
}
