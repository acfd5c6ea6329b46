// What an application can say about its tools.

/** A tool cannot run until the member connects an account. The first three fields are for `startConnection`. */
export interface ConnectionNeeded {
  sourceId: string;
  /** The connection to renew. Empty if the member has none. */
  credentialId: string;
  /** The scopes that the source asked for, if it named any. */
  scopes: string[];
  toolName: string;
}

export interface ToolOptions {
  /** Keywords. The best matches come first. */
  query?: string;
  /** Only this source's operations. */
  sourceId?: string;
  /** The conversation in which a member uses the tools. Its profile then applies. */
  conversationId?: string;
  /** The most tools to return. There is no limit by default. */
  limit?: number;
  /** The credential for every call. By default the broker picks the member's for the source, or the grant's. */
  credentialId?: string;
  /** Where a reply is cut off. 20,000 by default. */
  maxCharacters?: number;
  /** Returns the text for the model, or `undefined` for the default. What it throws is thrown by the tool. */
  onConnectionNeeded?: (need: ConnectionNeeded) => string | undefined | PromiseLike<string | undefined>;
  /** Gets the ids of the sources that were left out. The default is a process warning. */
  onUnreadable?: (sourceIds: string[]) => void;
}
