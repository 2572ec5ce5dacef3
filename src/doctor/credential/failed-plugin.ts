import { closeSync, openSync, readSync } from 'node:fs';
import { amend, KubecredError } from '../../core/error.js';
import { type Host, pathsOf } from '../../core/host.js';
import { quote, shellQuote } from '../../core/text.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { adviceFor, type PluginAdvice, programName } from '../../credentials/exec/known-plugins.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { isFile } from '../evidence/disk.js';
import { fail, failure, type Result } from '../result.js';
import type { CheckState } from '../check.js';
import { copiesAnywhere, copiesOnPath } from './copies.js';
import { explainForeignProgram, explainMissingPlugin } from './missing-plugin.js';

const USAGE_ERROR =
  /unknown (?:shorthand )?(?:flag|command|option|argument)|invalid choice|unrecognized (?:argument|option)|not defined: -/i;
/** The flags that every version of the right kubelogin knows. */
const KUBELOGIN_BASICS =
  /unknown (?:shorthand )?flag: (?:'[le]'|--(?:environment|login|(?:server|client|tenant)-id|oidc-(?:issuer-url|client-id)))/;
const QUESTION =
  /(?:\?|\[y\/n\]:?|(?:password|passphrase|code|token|pin|username|enter|choose|select)\b[^:]*(?::.*)?[:>])$/i;
const LOGIN_PAGE =
  /device ?(?:login|code)|(?:open|visit)\b.*\b(?:browser|url|page|https?:)|enter (?:the )?code|press (?:any key|enter)/i;

function startOf(file: string): Buffer {
  const start = Buffer.alloc(256);
  try {
    const fd = openSync(file, 'r');
    readSync(fd, start);
    closeSync(fd);
  } catch {
    // A program may be runnable without being readable.
  }
  return start;
}

/** The plugin looks for its second program on its own PATH, which exec.env may set. */
export function missingDependency(spec: ExecSpec, host: Host, said: readonly string[] = []): KubecredError | undefined {
  const { needs, logIn } = adviceFor(spec, host) ?? {};
  const env = { ...host.env, ...Object.fromEntries(spec.env.map(({ name, value }) => [name, value.reveal()])) };
  if (!needs || findCommand(needs.name, { ...host, env })) return undefined;
  const [copy] = copiesAnywhere(needs.name, host);
  const remedy = copy
    ? `Put its folder on PATH:\n  export PATH="$PATH":${shellQuote(pathsOf(host).dirname(copy))}`
    : needs.install;
  return new KubecredError(
    'exec-dependency-missing',
    `the exec plugin ${quote(spec.command)} needs ${needs.name}, which is not on PATH`,
    {
      origin: spec.origin,
      evidence: [...said, `PATH is ${env.PATH ?? 'not set'}`, ...(copy ? [`It is installed as ${copy}`] : [])],
      fix: `${remedy}\nIf it still fails: ${logIn}`,
    },
  );
}

function endingOf({ details: { apiVersion, exitCode, signal } }: KubecredError): string {
  if (apiVersion) return `It answered in ${apiVersion}`;
  if (exitCode !== undefined) return `It failed with exit code ${exitCode}`;
  return signal ? `It was ended by ${signal}` : 'It ran past its time limit';
}

function explainWrongCopy(
  error: KubecredError,
  spec: ExecSpec,
  copies: readonly string[],
  advice?: PluginAdvice,
): Result | undefined {
  const plugin = `the exec plugin ${quote(spec.command)}`;
  const { origin, evidence } = error;
  const said = error.details.stderr ?? '';
  const other =
    copies[1] &&
    `If another copy is the right one, write its full path, or remove the first:\n  command: ${JSON.stringify(copies[1])}`;
  const install = advice?.install ?? 'Install a current version of it.';
  if (advice?.name === 'kubelogin' && KUBELOGIN_BASICS.test(said)) {
    return failure('exec-wrong-program', `${plugin} is the wrong one of two programs with that name`, {
      origin,
      evidence: [`The kubeconfig calls ${advice.title}, and this one does not know its flags`, ...evidence],
      fix: other || `${install}\nThen write its full path in exec.command.`,
    });
  }
  const isAlpha = error.details.apiVersion?.endsWith('/v1alpha1');
  if (other && (error.details.apiVersion || USAGE_ERROR.test(said))) {
    return failure('exec-shadowed', `${plugin} looks out of date, and hides another copy on PATH`, {
      origin,
      evidence: [endingOf(error), ...evidence],
      fix: other,
    });
  }
  if (isAlpha)
    return failure('exec-outdated', `${plugin} is too old: it answers only in v1alpha1`, {
      origin,
      evidence,
      fix: install,
    });
  if (error.code !== 'exec-failed' || !USAGE_ERROR.test(said)) return undefined;
  return fail(
    amend(error, { fix: `It does not understand its arguments. Correct exec.args, or update it. ${install}` }),
  );
}

/** Whether a plugin was waiting for its user when its time ran out, or gave up without one. */
function wasAsking({ code, details }: KubecredError): boolean {
  const said = details.stderr?.split('\n') ?? [];
  if (code === 'exec-timeout') return said.some((line) => QUESTION.test(line) || LOGIN_PAGE.test(line));
  const text = said.join(' ');
  const gotNoInput = /\bEOF|Abort|not a (?:tty|terminal)/.test(text) && /\benter\b|password:|\[y\/n\]|\? /i.test(text);
  return code === 'exec-failed' && (gotNoInput || QUESTION.test(said.at(-1) ?? ''));
}

/** The cause behind an error of a plugin, as far as its name, its copies and its last messages show it. */
export function explainPluginError(plain: KubecredError, spec: ExecSpec, state: CheckState): Result {
  const { host } = state;
  if (plain.code === 'exec-not-found') return explainMissingPlugin(plain, spec, state);
  if (plain.code === 'exec-denied' || plain.code === 'kuberc-invalid') return fail(plain);
  const file = findCommand(spec.command, host)?.file;
  const foreign = file && isFile(file) && explainForeignProgram(plain, spec, host, startOf(file));
  if (foreign) return foreign;
  const dependency = plain.code === 'exec-failed' && missingDependency(spec, host, plain.evidence);
  if (dependency) return fail(dependency);

  const advice = adviceFor(spec, host);
  const copies = programName(spec.command) === spec.command ? copiesOnPath(spec.command, host) : [];
  const listed = copies.map((copy, index) => `${index === 0 ? 'PATH leads to' : 'Later on PATH is'} ${copy}`);
  const error = amend(plain, { evidence: listed });
  const wrongCopy = explainWrongCopy(error, spec, copies, advice);
  if (wrongCopy) return wrongCopy;

  if (!wasAsking(plain)) return fail(error);
  const isMuted = spec.interactiveMode === 'Never' && error.code === 'exec-failed';
  return failure(
    'exec-prompt-unanswered',
    `the exec plugin ${quote(spec.command)} asked for a login, and got no answer`,
    {
      origin: error.origin,
      evidence: [endingOf(error), ...error.evidence],
      fix: [
        advice?.logIn ?? 'Run it once from a terminal and answer it. A desktop program, cron and CI cannot.',
        ...(isMuted ? ['To let it ask at a terminal, write under exec:\n  interactiveMode: IfAvailable'] : []),
      ].join('\n'),
    },
  );
}
