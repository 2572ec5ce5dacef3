import { envOf, type Host } from '../../core/host.js';

/** Seconds of silence before a PING, and then seconds for any answer. */
export interface HealthLimits {
  readonly readIdle: number;
  readonly pingTimeout: number;
}

/** What the check reads from a connection, and does to it. */
export interface CheckedConnection {
  bytesRead(): number;
  /** How many requests are open, and how many of those expect more of their answer soon. */
  load(): { readonly open: number; readonly waiting: number };
  /** Whether a live server would answer a PING at once: it has answered one before, and no upload is ahead of this one. */
  answersPromptly(): boolean;
  ping(): void;
  /** Called each second while a request is open, even with the check turned off. */
  onTick(): void;
  onDead(silentMs: number): void;
}

export interface HealthCheck {
  /** Whether a PING is overdue, so that new requests should use another connection. */
  isSuspect(): boolean;
  /** Sends a PING at once, and makes the connection suspect until it answers. */
  suspect(): void;
  /** The check's timer, and not the socket, keeps the process alive: Node stops reading a socket after a failed write. */
  keepProcessAlive(keep: boolean): void;
  stop(): void;
}

// While a request waits. It leaves a read 3 s to succeed on a new connection within 15 s.
const URGENT: HealthLimits = { readIdle: 3, pingTimeout: 8 };
const SUSPECT_AFTER_S = 2;
// The first tick comes up to a second after the last byte, and ticks run late. The limits are to hold all the same.
const EARLY_SHARE = 0.15;

/** client-go's variables and defaults (apimachinery, pkg/util/net/http.go). A `readIdle` of 0 turns the check off. */
export function resolveHealthLimits(host: Host): HealthLimits {
  const seconds = (name: string, usual: number): number => Number(/^\d+$/.exec(envOf(host, name) ?? '')?.[0] ?? usual);
  return {
    readIdle: seconds('HTTP2_READ_IDLE_TIMEOUT_SECONDS', 30),
    pingTimeout: seconds('HTTP2_PING_TIMEOUT_SECONDS', 15) || 15,
  };
}

/**
 * Finds a connection that has died unnoticed. Any byte counts as an answer, since the PING's own can be behind a
 * download. It counts ticks and not time, so that a process that was busy or suspended does not blame the server.
 */
export function startHealthCheck(connection: CheckedConnection, { readIdle, pingTimeout }: HealthLimits): HealthCheck {
  const pingAfter = readIdle - Math.floor(readIdle * EARLY_SHARE);
  let bytesRead = connection.bytesRead();
  let silent = 0;
  let sincePing: number | undefined;
  // It stays set when the request is given up, so that callers with short time limits still get a new connection.
  let urgent = false;
  let doubted = false;

  const hasAnswered = (): boolean => {
    if (connection.bytesRead() === bytesRead) return false;
    [bytesRead, silent, sincePing, urgent, doubted] = [connection.bytesRead(), 0, undefined, false, false];
    return true;
  };
  const ping = (): void => {
    sincePing = 0;
    connection.ping();
  };
  const tick = (): void => {
    const { open, waiting } = connection.load();
    if (!hasAnswered()) silent += 1;
    if (open > 0) connection.onTick();
    if (readIdle === 0) return;
    urgent ||= waiting > 0;
    if (sincePing !== undefined) {
      sincePing += 1;
      const isOverdue = urgent && sincePing >= URGENT.pingTimeout && connection.answersPromptly();
      const isSilent = sincePing >= pingTimeout && silent >= pingAfter + pingTimeout;
      if (isOverdue || isSilent) connection.onDead(silent * 1000);
    } else if (silent > 0 && (urgent || open > 0)) {
      if (silent >= pingAfter || (urgent && silent >= URGENT.readIdle)) ping();
    }
  };
  const timer = setInterval(tick, 1000);

  return {
    isSuspect: () => (doubted || (sincePing ?? 0) >= SUSPECT_AFTER_S) && !hasAnswered(),
    suspect() {
      if (readIdle === 0) return;
      hasAnswered();
      [urgent, doubted] = [true, true];
      if (sincePing === undefined) ping();
    },
    keepProcessAlive: (keep) => (keep ? timer.ref() : timer.unref()),
    stop: () => clearInterval(timer),
  };
}
