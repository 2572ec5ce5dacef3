// The agent has no terminal. A login that waits for a person must not hang its callers, and must give way to one that
// a person starts.
import { stripVTControlCharacters } from 'node:util';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { isRunning } from '../../core/processes.js';
import { maskPluginText } from '../../core/redact.js';
import { printable } from '../../core/text.js';
import { abortable, onAbort, withDeadline } from '../../core/wait.js';
import type { CredentialCache } from '../../credentials/cache.js';
import type { Credential, CredentialSource } from '../../credentials/credential.js';
import { secretsOf } from '../../credentials/exec/source.js';
import type { LoginMethod } from '../../credentials/method.js';
import { createCredentials } from '../../credentials/methods.js';
import { loginKeyOf, type OpenLogin, withChanges } from '../upstreams.js';

export interface Logins {
  readonly open: OpenLogin;
  /** The last lines that a login in progress has printed, with secrets masked. */
  promptOf(session: Session): string[] | undefined;
  /** The error that callers get, if the login in progress has taken longer than they wait. */
  waitingErrorOf(session: Session): KubecredError | undefined;
  /**
   * Ends the logins in progress that have this key or the same description, since those may hold the same port. It
   * resolves once their programs have exited. None of them starts again until `resume`, or until process `pid` ends.
   */
  pause(key: string, description: string, pid: number): Promise<void>;
  resume(pid: number): void;
  /** Resumes for every process that has ended. */
  sweep(): void;
}

interface Login {
  readonly key: string;
  readonly method: LoginMethod;
  callers: number;
  /** When the fetch in progress began. */
  since?: number;
  output: Buffer;
}

interface Attempt {
  readonly login: Login;
  readonly controller: AbortController;
  readonly result: Promise<Credential>;
}

interface Pause {
  readonly key: string;
  readonly interrupted: ReadonlySet<Login>;
  readonly ended: Promise<void>;
  readonly end: () => void;
}

// Counted from the start of the login, since kubectl sends a failed discovery request several times.
const WAIT_MS = 7000;
const SHORTEST_WAIT_MS = 100;
const MAX_OUTPUT_BYTES = 16 * 1024;

function waitingError({ method }: Login): KubecredError {
  const summary = 'the login has not finished, and may be waiting for you: run "kubecred login"';
  return new KubecredError('agent-login-waiting', summary, {
    evidence: [
      `The agent runs ${method.describe()} with no terminal. "kubecred agent status" shows what it has printed`,
    ],
    fix: 'Log in from a terminal:\n  kubecred login',
  });
}

function timeLeft({ since = performance.now() }: Login): number {
  return WAIT_MS - (performance.now() - since);
}

/** The login continues after its callers have given up, so that it can still be finished in a browser. */
function withLimitedWait(cache: CredentialCache, login: Login): CredentialCache {
  const get = (signal?: AbortSignal): Promise<Credential> => {
    const limit = Math.max(timeLeft(login), SHORTEST_WAIT_MS);
    login.callers += 1;
    return withDeadline(
      limit,
      () => waitingError(login),
      signal,
      (limited) => cache.get(limited),
    ).finally(() => (login.callers -= 1));
  };
  return { ...cache, get };
}

export function createLogins(): Logins {
  const logins = new WeakMap<LoginMethod, Login>();
  const attempts = new Set<Attempt>();
  const pauses = new Map<number, Pause>();

  const pauseOf = (login: Login): Pause | undefined =>
    [...pauses.values()].find(({ key, interrupted }) => key === login.key || interrupted.has(login));

  const fetch = async (login: Login, ...[signal, context]: Parameters<CredentialSource>): Promise<Credential> => {
    for (let pause = pauseOf(login); pause; pause = pauseOf(login)) {
      await abortable(pause.ended, signal);
      // Starting again for nobody could open a browser.
      if (login.callers === 0 && !context?.background) throw waitingError(login);
    }
    const controller = new AbortController();
    const release = onAbort(signal, () => controller.abort(signal.reason));
    const attempt = { login, controller, result: login.method.source(controller.signal, context) };
    attempts.add(attempt);
    try {
      return await attempt.result;
    } catch (error) {
      if (signal.aborted || !controller.signal.aborted) throw error;
    } finally {
      release();
      attempts.delete(attempt);
    }
    login.output = Buffer.alloc(0);
    return fetch(login, signal, context);
  };

  const open: OpenLogin = (target, outer, resolve) => {
    const onHelperStderr = (chunk: Uint8Array): void => {
      login.output = Buffer.concat([login.output, chunk]).subarray(-MAX_OUTPUT_BYTES);
    };
    const host = withChanges(outer, { onHelperStderr });
    const method = resolve(host);
    const login: Login = { key: loginKeyOf(target), method, callers: 0, output: Buffer.alloc(0) };
    if (method.renewal === 'files') return { method, credentials: createCredentials(method, target, host) };
    const source: CredentialSource = (signal, context) => {
      const since = (login.since = performance.now());
      login.output = Buffer.alloc(0);
      return fetch(login, signal, context).finally(() => login.since === since && (login.since = undefined));
    };
    const credentials = withLimitedWait(createCredentials({ ...method, source }, target, host), login);
    logins.set(method, login);
    return { method, credentials };
  };

  const resume = (pid: number): void => {
    pauses.get(pid)?.end();
    pauses.delete(pid);
  };

  return {
    open,
    promptOf(session) {
      const login = logins.get(session.method);
      if (login?.since === undefined) return undefined;
      const plugin = login.method.facts().stanza;
      const text = stripVTControlCharacters(login.output.toString());
      const lines = maskPluginText(text, plugin ? secretsOf(plugin, session.host) : []).split(/[\r\n]+/);
      const shown = lines.filter((line) => line.trim()).slice(-8);
      return shown.length > 0 ? shown.map((line) => printable(line.trim(), 2000)) : undefined;
    },
    waitingErrorOf(session) {
      const login = logins.get(session.method);
      return login && timeLeft(login) <= 0 ? waitingError(login) : undefined;
    },
    async pause(key, description, pid) {
      resume(pid);
      const rivals = [...attempts].filter(({ login }) => login.key === key || login.method.describe() === description);
      let end = (): void => {};
      const ended = new Promise<void>((resolve) => (end = resolve));
      pauses.set(pid, { key, interrupted: new Set(rivals.map(({ login }) => login)), ended, end });
      for (const { controller } of rivals) controller.abort();
      await Promise.allSettled(rivals.map(({ result }) => result));
    },
    resume,
    sweep: () => pauses.forEach((_, pid) => isRunning(pid) || resume(pid)),
  };
}
