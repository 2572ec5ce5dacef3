// One request and its reply, as both versions of HTTP see them.
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import type { ClientCertificate } from '../pki/certificates.js';

/** Names in lower case. Each character of a value stands for one byte. */
export type HeaderMap = Readonly<Record<string, string | string[] | undefined>>;

export interface Outgoing {
  readonly method: string;
  /** The whole path and query, escaped, with the server's own prefix. */
  readonly path: string;
  readonly headers?: HeaderMap;
  /** Only a Buffer can be sent twice. */
  readonly body?: Buffer | Readable;
  /** Ends the wait for the reply, and later its body. */
  readonly signal?: AbortSignal;
  /** The request uses a connection on which this certificate was presented. */
  readonly certificate?: ClientCertificate;
  /**
   * Marks a watch that its caller starts again whenever it ends. HTTP/1.1 has no health check, so there the server is
   * asked to end it after 40 s. On either protocol, it fails with `connection-lost` within 50 s of a dead connection.
   */
  readonly resumable?: boolean;
}

export interface Reply {
  readonly status: number;
  readonly statusText: string;
  readonly headers: IncomingHttpHeaders;
  /** Names and values in turn, as received, without the pseudo-headers of HTTP/2. */
  readonly rawHeaders: readonly string[];
  /** To be read to its end or destroyed. It fails with a coded error, or with the signal's reason. */
  readonly body: Readable;
  /** After a 101, the connection itself, which is then the caller's to close. */
  readonly socket?: Socket;
}

/** Sends one request and waits for the head of its reply. */
export type Send = (request: Outgoing) => Promise<Reply>;

/** The connections of one protocol that share a CA and a client certificate. */
export interface Connections {
  readonly send: Send;
  /** Closes each connection as soon as it is idle. */
  retire(): void;
}

// Under the 60 s after which common load balancers drop a connection.
export const IDLE_TIMEOUT_MS = 50_000;

/** The largest body that shares a connection. A larger one can hold up whatever is sent after it. */
export const SMALL_UPLOAD_BYTES = 64 * 1024;

/** A stream, whose size is not known, counts as just too large to be small. */
export function uploadBytes({ body }: Outgoing): number {
  return body instanceof Readable ? SMALL_UPLOAD_BYTES + 1 : (body?.length ?? 0);
}

export function isLargeUpload(request: Outgoing): boolean {
  return uploadBytes(request) > SMALL_UPLOAD_BYTES;
}

export function canResend({ body }: Outgoing): boolean {
  return !(body instanceof Readable);
}

/** Whether the server may receive it twice. A GET with an upgrade is not such a request: it can run a command. */
export function isRepeatable(request: Outgoing): boolean {
  return /^(?:GET|HEAD|OPTIONS)$/i.test(request.method) && !request.headers?.upgrade && canResend(request);
}

export function isWatch(path: string): boolean {
  return /[?&]watch=(?:true|1)(?:&|$)/.test(path);
}

/** Whether the answer comes from a pod, a service or a node, which follows none of the API server's rules. */
export function isProxied(path: string): boolean {
  return /^[^?]*\/proxy(?:[/?]|$)/.test(path);
}

/** Whether the answer is the log of a container. */
export function isLog(path: string): boolean {
  return /^[^?]*\/(?:pods\/[^/?]+\/log(?:\?|$)|containerLogs\/)|[?&]follow=(?:true|1)(?:&|$)/.test(path);
}

/** Whether the answer may stay open, and silent, for any time. */
export function isLongRunning(path: string): boolean {
  return isWatch(path) || isProxied(path) || /^[^?]*\/watch\/|[?&]follow=(?:true|1)(?:&|$)/.test(path);
}
