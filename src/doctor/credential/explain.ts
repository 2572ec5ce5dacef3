// Why a plugin gave no credential. Its own words are read in credentials/exec/failure.ts, for every caller. Here they
// are put together with what only doctor looks at: its other copies, its port, the shell, and where doctor runs.
import { createServer } from 'node:net';
import { amend, KubecredError, systemCode } from '../../core/error.js';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { appendToVariable } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import {
  adviceFor,
  busyPortFix,
  type Call,
  callOf,
  deviceCodeFix,
  explainPluginFailure,
  findCommand,
  type PluginAdvice,
  stanzaEnv,
  USAGE_ERROR,
} from '../../credentials/plugins.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import type { CheckState } from '../check.js';
import { findOtherAccounts } from '../evidence/accounts.js';
import { isEditable, kubectlConfig } from '../evidence/commands.js';
import { placeOf, sudoCaller } from '../evidence/environment.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { editRepair, userPath } from '../repair/change.js';
import { fail, type Result } from '../result.js';
import { copiesAnywhere, copiesOnPath } from './copies.js';
import { explainForeignProgram, explainMissingPlugin } from './missing-plugin.js';
import { describeVariables } from './variables.js';

interface PluginEvidence {
  readonly error: KubecredError;
  readonly state: CheckState;
  readonly spec: ExecSpec;
  readonly call: Call;
  /** "the exec plugin NAME" */
  readonly plugin: string;
  readonly advice?: PluginAdvice;
  /** Its last lines on stderr. */
  readonly said: string;
  /** In the order of PATH. */
  readonly copies: readonly string[];
}

/** The flags that every version of the right kubelogin knows. */
const KUBELOGIN_BASICS =
  /unknown (?:shorthand )?flag: (?:'[le]'|--(?:environment|login|(?:server|client|tenant)-id|oidc-(?:issuer-url|client-id)))/;
const QUESTION =
  /(?:\?|\[y\/n\]:?|(?:password|passphrase|code|token|pin|username|enter|choose|select)\b[^:]*(?::.*)?[:>])$/i;
const LOGIN_PAGE =
  /device ?(?:login|code)|(?:open|visit)\b.*\b(?:browser|url|page|https?:)|enter (?:the )?code|press (?:any key|enter)/i;

/** The plugin looks for its second program on its own PATH, which exec.env may set. */
export function missingDependency(spec: ExecSpec, host: Host, said: readonly string[] = []): KubecredError | undefined {
  const { needs, logIn } = adviceFor(spec, host) ?? {};
  const own = { ...host, env: stanzaEnv(spec, host) };
  if (!needs || findCommand(needs.name, own)) return undefined;
  const [copy] = copiesAnywhere(needs.name, host);
  const remedy = copy
    ? `Put its folder on PATH:\n  ${appendToVariable(host, 'PATH', pathsOf(host).delimiter, pathsOf(host).dirname(copy))}`
    : needs.install;
  return new KubecredError(
    'exec-dependency-missing',
    `the exec plugin ${quote(spec.command)} needs ${needs.name}, which is not on PATH`,
    {
      origin: spec.origin,
      evidence: [
        ...said,
        `PATH is ${envOf(own, 'PATH') ?? 'not set'}`,
        ...(copy ? [`It is installed as ${copy}`] : []),
      ],
      fix: `${remedy}\nIf it still fails: ${logIn}`,
    },
  );
}

function endingOf({ details: { apiVersion, exitCode, signal } }: KubecredError): string {
  if (apiVersion) return `It answered in ${apiVersion}`;
  if (exitCode !== undefined) return `It failed with exit code ${exitCode}`;
  return signal ? `It was ended by ${signal}` : 'It ran past its time limit';
}

function wrongCopy({ error, plugin, advice, said, copies }: PluginEvidence): Explanation | undefined {
  const other =
    copies[1] &&
    `If another copy is the right one, write its full path, or remove the first:\n  command: ${JSON.stringify(copies[1])}`;
  const install = advice?.install ?? 'Install a current version of it.';
  if (advice?.name === 'kubelogin' && KUBELOGIN_BASICS.test(said)) {
    return {
      code: 'exec-wrong-program',
      summary: `${plugin} is the wrong one of two programs with that name`,
      evidence: [`The kubeconfig calls ${advice.title}, and this one does not know its flags`],
      fix: other || `${install}\nThen write its full path in exec.command.`,
    };
  }
  if (other && (error.details.apiVersion || USAGE_ERROR.test(said))) {
    const summary = `${plugin} looks out of date, and hides another copy on PATH`;
    return { code: 'exec-shadowed', summary, evidence: [endingOf(error)], fix: other };
  }
  if (!error.details.apiVersion?.endsWith('/v1alpha1')) return undefined;
  return { code: 'exec-outdated', summary: `${plugin} is too old: it answers only in v1alpha1`, fix: install };
}

function awsOutputFormat({ error, state, call }: PluginEvidence): Explanation | undefined {
  if (error.code !== 'exec-output-invalid' || call.program !== 'aws' || !call.args.includes('get-token'))
    return undefined;
  const format = call.flag('--output');
  const { user } = state.selection;
  if (format === 'json' || (!format && call.variable('AWS_DEFAULT_OUTPUT') === 'json')) return undefined;
  const command =
    user &&
    !format &&
    isEditable(state) &&
    kubectlConfig(state, user.file, 'set-credentials', user.name, '--exec-env=AWS_DEFAULT_OUTPUT=json');
  return {
    cause: "the AWS CLI's output format is not JSON",
    evidence: [
      format
        ? 'Its --output in exec.args chooses the format'
        : 'Without --output, AWS_DEFAULT_OUTPUT or "output" in ~/.aws/config chooses the format',
    ],
    fix: command ? `Choose JSON for this user:\n${command}` : 'Put --output json in exec.args.',
    isGuess: !format && !call.variable('AWS_DEFAULT_OUTPUT'),
  };
}

/** Nothing connects to the port: doctor only tries to listen on it, as the plugin would. */
function isPortInUse(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', (error) => resolve(systemCode(error) === 'EADDRINUSE'));
    server.listen({ host, port }, () => server.close(() => resolve(false)));
  });
}

/** int128/kubelogin waits in silence, or moves to a port that the issuer does not know. */
async function silentBusyPort({ error, call }: PluginEvidence): Promise<Explanation | undefined> {
  const usesPort = call.flag('--oidc-issuer-url') && /^(?:auto|authcode)$/.test(call.flag('--grant-type') ?? 'auto');
  const port = /^(?:127\.0\.0\.1|localhost|0\.0\.0\.0)?:(\d{1,4}|[1-5]\d{4}|6[0-4]\d{3})$/.exec(
    call.flag('--listen-address') ?? ':8000',
  )?.[1];
  if (error.code !== 'exec-timeout' || !usesPort || !port || !(await isPortInUse('127.0.0.1', Number(port))))
    return undefined;
  return { cause: `its callback port ${port} is in use`, fix: busyPortFix(port, call) };
}

/** Whether a plugin was waiting for its user when its time limit passed, or gave up without one. */
function wasAsking({ error: { code }, said }: PluginEvidence): boolean {
  const lines = said.split('\n');
  if (code === 'exec-timeout') return lines.some((line) => QUESTION.test(line) || LOGIN_PAGE.test(line));
  const text = lines.join(' ');
  const gotNoInput =
    /\bEOF|Abort|not a (?:tty|terminal)/.test(text) && /\benter\b|(?:password|code|pin):|\[y\/n\]|\? /i.test(text);
  return code === 'exec-failed' && (gotNoInput || QUESTION.test(lines.at(-1) ?? ''));
}

function unansweredPrompt(evidence: PluginEvidence): Explanation | undefined {
  if (!wasAsking(evidence)) return undefined;
  const { error, state, spec, call, plugin, advice, said } = evidence;
  const [unattended, remote] = [placeOf(state.host, 'ci', 'pod'), placeOf(state.host, 'ssh', 'container')];
  const port = remote && /\/\/(?:localhost|127\.0\.0\.1):(\d+)/.exec(said)?.[1];
  const forward = remote?.kind === 'ssh' ? `ssh -L ${port}:127.0.0.1:${port}` : '--network host';
  const isMuted = spec.interactiveMode === 'Never' && error.code === 'exec-failed';
  const isOwnLogin = /expired|re-?auth/i.test(said);
  const forJobs =
    advice?.unattended ?? 'Use a login that needs no person, such as a service account or a workload identity.';
  const fromTerminal = 'Run kubectl once from a terminal, and answer it. A desktop program, cron and CI cannot.';
  const fix = unattended
    ? `Nobody can answer it here. ${forJobs}`
    : port
      ? `Your browser cannot reach its port on this machine. Forward that port, with ${forward}. ${deviceCodeFix(call) ?? ''}`.trim()
      : (isOwnLogin && advice?.logIn) ||
        (state.host.interactive || !advice?.unattended
          ? fromTerminal
          : `There is no terminal here. ${forJobs}\nOn your own machine, run kubectl once from a terminal instead.`);
  return {
    code: 'exec-prompt-unanswered',
    summary: `${plugin} asked for a login, and got no answer`,
    evidence: [endingOf(error), ...(unattended ? [unattended.evidence] : port ? [remote.evidence] : [])],
    fix: isMuted ? `${fix}\nTo let it ask at a terminal, write under exec:\n  interactiveMode: IfAvailable` : fix,
    isGuess: Boolean(port) && !unattended,
  };
}

/** The fix that gives the plugin other arguments, which hold no secret. */
function changeArguments(state: CheckState, args: readonly string[], advice: string): Partial<Explanation> {
  const adjustment = { what: 'the plugin without that argument', args };
  const { user } = state.selection;
  if (!user || !isEditable(state)) return { adjustment };
  const command = kubectlConfig(
    state,
    user.file,
    'set-credentials',
    user.name,
    ...args.map((arg) => `--exec-arg=${arg}`),
  );
  const repair = editRepair(user.file, 'remove that argument', [
    { path: userPath(user.name, 'exec', 'args'), rename: 'args', to: args },
  ]);
  // kubectl splits the value of --exec-arg at commas.
  const isPlain = args.every((arg) => /^[\w=:/.@-]+$/.test(arg) && !/secret|external/i.test(arg));
  return { adjustment, repair, fix: isPlain ? `${advice.replace(/\.$/, ':')}\n${command}` : advice };
}

function ownWords({ error, state, spec, said }: PluginEvidence): Explanation {
  const { host } = state;
  if (error.code !== 'exec-failed') return { fix: error.fix };
  const { cause, fix: own, args, isAboutAccount, isOwnAdvice } = explainPluginFailure(said, spec, host);
  const caller = sudoCaller(host);
  const place = placeOf(host, 'ci', 'pod');
  const accounts = isAboutAccount ? findOtherAccounts(state) : undefined;
  const fix = accounts ? `${own}\n${accounts.fix}` : own;
  return {
    cause,
    evidence: [
      ...(accounts ? [accounts.evidence] : []),
      ...(caller ? [`Under sudo it sees neither the logins nor the variables of ${quote(caller.name)}`] : []),
      ...(place ? [`${place.evidence}. The logins of your own machine are not there`] : []),
    ],
    fix: caller ? `${fix}\nIf it works without sudo, leave sudo out, or keep your environment with sudo -E.` : fix,
    ...(args && { ...changeArguments(state, args, fix), otherwise: `${fix} That alone is not enough.` }),
    isGuess: !cause && !isOwnAdvice,
  };
}

const EXPLANATIONS: readonly Explainer<PluginEvidence>[] = [
  wrongCopy,
  awsOutputFormat,
  silentBusyPort,
  unansweredPrompt,
  ownWords,
];

export async function explainPluginError(plain: KubecredError, spec: ExecSpec, state: CheckState): Promise<Result> {
  const { host } = state;
  if (plain.code === 'exec-not-found') return explainMissingPlugin(plain, spec, state);
  if (plain.code === 'exec-denied' || plain.code === 'kuberc-invalid') return fail(plain);
  const foreign = explainForeignProgram(plain, spec, host);
  if (foreign) return foreign;
  // Its own words can show that the second program is not what was meant.
  const needsNoHelper = explainPluginFailure(plain.details.stderr ?? '', spec, host).needsNoHelper;
  const dependency = plain.code === 'exec-failed' && !needsNoHelper && missingDependency(spec, host, plain.evidence);
  if (dependency) return fail(dependency);

  const call = callOf(spec, host);
  const copies = call.program === spec.command ? copiesOnPath(spec.command, host) : [];
  const listed = copies.map((copy, index) => `${index === 0 ? 'PATH leads to' : 'Later on PATH is'} ${copy}`);
  const error = amend(plain, { evidence: [...listed, ...describeVariables(state)] });
  const plugin = `the exec plugin ${quote(spec.command)}`;
  const said = error.details.stderr ?? '';
  return explain(EXPLANATIONS, { error, state, spec, call, plugin, advice: adviceFor(spec, host), said, copies });
}
