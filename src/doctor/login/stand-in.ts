import { createRequire } from 'node:module';
import { join } from 'node:path';
import { KubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import { quote } from '../../core/text.js';
import { findCommand } from '../../credentials/plugins.js';
import type { YamlEdit } from '../../kubeconfig/edit.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import type { CheckState } from '../check.js';
import { editRepair, userPath } from '../repair/change.js';
import { attempt, fail, failure, hasFailed, hasFound, type Result, skip, warning } from '../result.js';

/** How kubectl can start kubecred. The name is used only if it is on PATH: no package of that name is ours. */
function ownCommand({ host, program }: CheckState): string | undefined {
  // What npx puts on PATH is gone when this process ends.
  if (/^(?!.*[\\/]_npx[\\/])./.test(findCommand('kubecred', host)?.file ?? '')) return 'kubecred';
  // The library lies in the same package as the command.
  return (
    program ??
    ifPossible(() => join(createRequire(import.meta.url).resolve('kubecred/package.json'), '../dist/cli/main.js'))
  );
}

/** The fix that makes a stanza run kubecred, and its repair. */
function runKubecred(state: CheckState, args?: readonly string[]): Pick<Result, 'repair'> & { fix: string } {
  const [command, { user }] = [ownCommand(state), state.selection];
  const lines = [
    'Let kubectl use kubecred as its exec plugin:',
    `  command: ${command === 'kubecred' ? command : JSON.stringify(command ?? 'PATH_OF_KUBECRED')}`,
    ...(args ? [`  args: ${JSON.stringify(args)}`] : []),
  ];
  if (!user || !command) return { fix: lines.join('\n') };
  const changes: YamlEdit[] = [{ path: userPath(user.name, 'exec', 'command'), set: command }];
  const path = userPath(user.name, 'exec', 'args');
  if (args) changes.push(user.fields.exec?.args.length ? { path, rename: 'args', to: args } : { path, set: args });
  return { fix: lines.join('\n'), repair: editRepair(user.file, 'run kubecred get-token', changes) };
}

/** kubecred needs no process for its own stanza, so its success does not show that kubectl can start one. */
function examineOwnCommand({ command, origin }: ExecSpec, state: CheckState): Result[] {
  if (findCommand(command, state.host)) return [];
  const summary = `kubectl will fail, since the exec plugin ${quote(command)} is not installed. kubecred itself does not need it`;
  const { fix, repair } = runKubecred(state);
  // In `kubectl cred get-token`, the arguments would have to change too.
  const isPlain = !/kubectl(?:\.exe)?$/i.test(command);
  return [
    {
      ...failure('exec-not-found', summary, { origin, fix: isPlain ? fix : 'Install kubectl.' }),
      repair: isPlain ? repair : undefined,
    },
  ];
}

/** The stanza uses a CLI's own login. kubecred's would be another identity, so it is neither tried nor a repair. */
function offerOtherLogin(state: CheckState, reason: KubecredError, args: readonly string[]): Result[] {
  if (!hasFailed(state.results.filter(({ hop }) => hop === 'credential'))) return [];
  return [
    warning('exec-stand-in', 'kubecred can log in without this plugin, but perhaps as another identity', {
      origin: state.target.auth.origin,
      evidence: [`It does not do so by itself: ${reason.message}`],
      fix: `For a program or a job, with the credentials of its environment: ${runKubecred(state, args).fix.replace('Let', 'let')}`,
    }),
  ];
}

/** Tries the built-in login in place of a plugin that is missing. Learns `credential`. */
export async function checkStandIn(state: CheckState): Promise<Result[]> {
  const { method, options, results } = state;
  const { stanza: exec, program } = method.facts();
  if (!exec) return [];
  if (!program) return examineOwnCommand(exec, state);
  const standIn = method.checks?.standIn?.();
  if (!standIn || hasFound(results, 'exec-denied')) return [];
  if (standIn.login instanceof KubecredError && standIn.args)
    return offerOtherLogin(state, standIn.login, standIn.args);
  if (!standIn.missing) return [];
  const { login, missing } = standIn;
  const declined = ({ message }: KubecredError): Result =>
    skip(`kubecred cannot stand in for ${quote(missing)}: ${message}`);
  if (login instanceof KubecredError) return [declined(login)];

  const signal = options.signal ?? new AbortController().signal;
  const tried = options.offline ? undefined : await attempt(() => login.source(signal, { background: true }));
  if (tried instanceof KubecredError && standIn.declines(tried)) return [declined(tried)];
  if (!(tried instanceof KubecredError)) state.credential = tried;

  const { fix, repair } = runKubecred(state, standIn.args);
  // A copy of the real program that was found elsewhere is the smaller change.
  const canRepair = !results.some((result) => result.hop === 'credential' && result.repair);
  const finding = warning(
    'exec-stand-in',
    `kubecred stands in for ${quote(missing)}, but kubectl will fail without it`,
    {
      origin: exec.origin,
      evidence: state.credential ? ['kubecred got a credential by itself, and the checks below use it'] : [],
      fix,
    },
  );
  return [
    { ...finding, repair: canRepair ? repair : undefined },
    ...(tried instanceof KubecredError ? [fail(tried)] : []),
  ];
}
