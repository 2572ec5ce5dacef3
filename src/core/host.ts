import type { LookupFunction } from 'node:net';
import path from 'node:path';

/**
 * The time and the timers by which credentials are renewed. A test can replace them.
 *
 * @example
 * await connect({ host: { clock: { now: () => time, after: (ms, callback) => schedule(ms, callback) } } });
 */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Calls back once after `ms`, without keeping the process alive. Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
}

/**
 * A step that kubecred takes. The message never holds a secret.
 *
 * @example
 * await connect({ host: { onEvent: ({ step, message }) => console.error(step, message) } });
 */
export interface TraceEvent {
  readonly step: 'kubeconfig' | 'credential' | 'network' | 'tls' | 'request';
  readonly message: string;
}

/**
 * What a person needs to finish a single sign-on login. Only the device code grant has a `code`.
 *
 * @example
 * await connect({ host: { showCode: ({ url, code }) => console.error(`Enter ${code} at ${url}`) } });
 */
export interface LoginPrompt {
  readonly url: string;
  readonly code?: string;
}

/**
 * Everything that kubecred takes from its surroundings.
 *
 * @example
 * await connect({ host: { env: { KUBECONFIG: 'test.yaml' }, interactive: false } });
 */
export interface Host {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly cwd: string;
  readonly platform: NodeJS.Platform;
  readonly clock: Clock;
  /** Whether a plugin may be given standard input. By default, when that is a terminal. */
  readonly interactive: boolean;
  /** Where a pod's service account is mounted. */
  readonly serviceAccountDir: string;
  /** Resolves host names, in place of the system's resolver. */
  readonly lookup?: LookupFunction;
  readonly onEvent?: (event: TraceEvent) => void;
  /** Receives what a plugin writes to stderr, such as a login prompt. By default it goes on to this process's. */
  readonly onHelperStderr: (chunk: Uint8Array) => void;
  /** Opens the issuer's login page. By default `$BROWSER` is started, or else the system's browser. */
  readonly openUrl?: (url: string) => void | Promise<void>;
  /** Shows where to log in, and the code to enter there. By default this goes to `onHelperStderr` as a sentence. */
  readonly showCode?: (prompt: LoginPrompt) => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    // Node fires a longer timer at once, so a long wait is a chain of timers.
    let timer: NodeJS.Timeout;
    const wait = (left: number): void => {
      const next = left > LONGEST_TIMER_MS ? (): void => wait(left - LONGEST_TIMER_MS) : callback;
      timer = setTimeout(next, Math.min(Math.max(left, 0), LONGEST_TIMER_MS)).unref();
    };
    wait(ms);
    return () => clearTimeout(timer);
  },
};

/**
 * Milliseconds for measuring a wait. It follows the clock, except that it never goes back: setting the clock back an
 * hour must not add an hour to a back-off. Unlike a monotonic timer, it counts the time that a laptop was asleep.
 */
export function createSteadyTime(clock: Clock): () => number {
  let [latest, offset] = [clock.now(), 0];
  let readAt = process.uptime() * 1000;
  return () => {
    const now = clock.now();
    const monotonic = process.uptime() * 1000;
    if (now + offset < latest) offset = latest + Math.round(monotonic - readAt) - now;
    readAt = monotonic;
    return (latest = now + offset);
  };
}

function workingDirectory(): string {
  try {
    return process.cwd();
  } catch {
    // It has been removed, which matters only to a relative path.
    return path.resolve('/', '(removed directory)');
  }
}

export function writeToStderr(chunk: Uint8Array): void {
  process.stderr.write(chunk);
}

export function createHost(overrides: Partial<Host> = {}): Host {
  return {
    ...overrides,
    env: overrides.env ?? process.env,
    cwd: overrides.cwd ?? workingDirectory(),
    platform: overrides.platform ?? process.platform,
    clock: overrides.clock ?? systemClock,
    get interactive(): boolean {
      // Asked only when a plugin runs. Unlike process.stdin, isatty leaves the descriptor as it is.
      return overrides.interactive ?? process.getBuiltinModule('node:tty').isatty(0);
    },
    serviceAccountDir: overrides.serviceAccountDir ?? '/var/run/secrets/kubernetes.io/serviceaccount',
    onHelperStderr: overrides.onHelperStderr ?? writeToStderr,
  };
}

/** The path rules of the host's platform. */
export function pathsOf(host: Pick<Host, 'platform'>): path.PlatformPath {
  return host.platform === 'win32' ? path.win32 : path.posix;
}

/** An absolute path, from parts that may be relative to the host's working directory. */
export function resolveFromCwd(host: Pick<Host, 'cwd' | 'platform'>, ...parts: readonly string[]): string {
  return pathsOf(host).resolve(host.cwd, ...parts);
}

/** A non-empty variable. On Windows its name matches in any case, and one that was laid over the others wins. */
export function envOf(host: Pick<Host, 'env' | 'platform'>, name: string): string | undefined {
  const sameName = (key: string): boolean => key.toUpperCase() === name.toUpperCase();
  const key = host.platform === 'win32' ? Object.keys(host.env).findLast(sameName) : name;
  return (key && host.env[key]) || undefined;
}
