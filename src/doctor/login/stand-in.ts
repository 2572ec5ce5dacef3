import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import type { CheckState } from '../check.js';
import { type Change, editRepair, userPath } from '../repair/change.js';
import { attempt, fail, failure, type Result, skip, warning } from '../result.js';

const INSTALL = 'Install kubecred where kubectl finds it:\n  npm install --global kubecred';

function rewriteOf(args: readonly string[] | undefined, user: string): Change[] {
  const command = { path: userPath(user, 'exec', 'command'), set: 'kubecred' };
  return args ? [command, { path: userPath(user, 'exec', 'args'), rename: 'args', to: [...args] }] : [command];
}

/** kubecred needs no process for its own stanza, so its success does not show that kubectl can start one. */
function examineOwnCommand({ command, origin }: ExecSpec, { host }: CheckState): Result[] {
  if (findCommand(command, host)) return [];
  const summary = `kubectl will fail, since the exec plugin ${quote(command)} is not installed. kubecred itself does not need it`;
  return [failure('exec-not-found', summary, { origin, fix: INSTALL })];
}

/** Tries the built-in login in place of a plugin that is missing. Learns `credential`. */
export async function checkStandIn(state: CheckState): Promise<Result[]> {
  const { method, host, options, selection, results } = state;
  const { stanza: exec, program } = method.facts();
  if (!exec) return [];
  if (!program) return examineOwnCommand(exec, state);
  const standIn = method.checks?.standIn?.();
  if (!standIn?.missing) return [];
  const { login, missing } = standIn;
  if (results.some(({ code }) => code === 'exec-denied')) return [];
  const declined = ({ message }: KubecredError): Result =>
    skip(`kubecred cannot stand in for ${quote(missing)}: ${message}`);
  if (login instanceof KubecredError) return [declined(login)];

  const signal = options.signal ?? new AbortController().signal;
  const tried = options.offline ? undefined : await attempt(() => login.source(signal, { background: true }));
  if (tried instanceof KubecredError && standIn.declines(tried)) return [declined(tried)];
  if (!(tried instanceof KubecredError)) state.credential = tried;

  const { user } = selection;
  const isInstalled = Boolean(findCommand('kubecred', host));
  // A copy of the real program that was found elsewhere is the smaller change.
  const canRepair = user && !results.some(({ hop, repair }) => hop === 'credential' && repair);
  const args = standIn.args ? `\n  args: ${JSON.stringify(standIn.args)}` : '';
  const finding = warning(
    'exec-stand-in',
    `kubecred stands in for ${quote(missing)}, but kubectl will fail without it`,
    {
      origin: exec.origin,
      evidence: state.credential ? ['kubecred got a credential by itself, and the checks below use it'] : [],
      fix: [
        ...(isInstalled ? [] : [INSTALL]),
        `Let kubectl use kubecred as its exec plugin:\n  command: kubecred${args}`,
      ].join('\n'),
    },
  );
  const repair = canRepair
    ? editRepair(user.file, 'run kubecred get-token', rewriteOf(standIn.args, user.name))
    : undefined;
  return [{ ...finding, repair }, ...(tried instanceof KubecredError ? [fail(tried)] : [])];
}
