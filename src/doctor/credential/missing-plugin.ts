import { readSync } from 'node:fs';
import { amend, KubecredError } from '../../core/error.js';
import { ifPossible, isFile, usingFile } from '../../core/files.js';
import { type Host, pathsOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { findCommand, programName } from '../../credentials/plugins.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { contentOf } from '../evidence/disk.js';
import { fail, failure, type Result, warning } from '../result.js';
import { editRepair, userPath } from '../repair/change.js';
import { expandAsShell, foreignSystemOf, placeOf, runOutside, sandboxOf, sudoCaller } from '../evidence/environment.js';
import type { CheckState } from '../check.js';
import { copiesAnywhere, pathFolders } from './copies.js';

const CLIENTS = ['kubectl', 'helm', 'flux', 'fluxctl', 'k9s', 'skaffold', 'argocd', 'stern'];

/** Why a plugin is not where the kubeconfig says, and where it is instead. */
export function explainMissingPlugin(
  error: KubecredError,
  spec: ExecSpec,
  { host, selection: { user } }: CheckState,
): Result {
  const written = user?.fields.exec?.command ?? spec.command;
  const name = programName(written);
  const sandbox = sandboxOf(host);
  if (sandbox) {
    return failure('exec-hidden-by-sandbox', `${error.message} inside ${sandbox}`, {
      origin: spec.origin,
      evidence: [...error.evidence, 'The sandbox hides the programs of this machine, so installing it would not help'],
      fix: runOutside(),
    });
  }
  const system = foreignSystemOf(written, host);
  const expanded = expandAsShell(written, host);
  const isUnexpanded = expanded !== written;
  const paths = pathsOf(host);
  const isRelative = !isUnexpanded && /[\\/]/.test(written) && !system && !paths.isAbsolute(written);
  const meant = paths.resolve(host.cwd, expanded);
  const copies =
    (isUnexpanded || isRelative) && isFile(meant) ? [meant] : /\s/.test(name) ? [] : copiesAnywhere(name, host);
  const caller = sudoCaller(host);
  const evidence = [
    ...(isUnexpanded ? ['No shell expands a ~ or a variable in exec.command'] : []),
    ...(isRelative ? ['A relative path in exec.command starts at the folder of the kubeconfig'] : []),
    ...(caller && written === name ? [`sudo replaces the PATH of ${quote(caller.name)} with its own`] : []),
    ...copies.map((file) => `It is installed as ${file}`),
  ];
  const { fix, origin } = error;
  const named = system
    ? new KubecredError(
        'kubeconfig-other-os',
        `the exec plugin ${quote(written.split(/ (?=-)/)[0] ?? '')} is a ${system} program`,
        {
          origin,
          evidence: [`The kubeconfig was written on ${system}`],
          fix: `${fix}\nThen write its name on this system in exec.command.`,
        },
      )
    : error;
  const [best] = copies;
  if (!best || !user) return fail(amend(named, { evidence }));
  const advice = `Write its full path, which works whatever PATH is:\n  command: ${JSON.stringify(best)}`;
  return {
    ...fail(amend(named, { evidence, fix: advice })),
    repair: editRepair(user.file, `run the plugin as ${best}`, [
      { path: userPath(user.name, 'exec', 'command'), set: best },
    ]),
  };
}

/** A plugin that exists, and was made for another system. */
export function explainForeignProgram(error: KubecredError, spec: ExecSpec, host: Host): Result | undefined {
  const file = findCommand(spec.command, host)?.file;
  if (!file || !isFile(file)) return undefined;
  const start = Buffer.alloc(256);
  // A program may be runnable without being readable.
  ifPossible(() => usingFile(file, 'r', (fd) => readSync(fd, start)));
  const hex = start.toString('hex', 0, 4);
  const formats = { win32: /^4d5a/, darwin: /^(?:cffaedfe|cafebabe)/, linux: /^7f454c46/ };
  const [platform] = Object.entries(formats).find(([, magic]) => magic.test(hex)) ?? [];
  const hasCrlf = /^#![^\n]*\r\n/.test(start.toString('latin1'));
  const runsHere = !platform || platform === host.platform || (platform === 'win32' && placeOf(host, 'wsl'));
  if (runsHere && !hasCrlf) return undefined;
  const system = platform === 'darwin' ? 'macOS' : platform === 'linux' ? 'Linux' : 'Windows';
  return failure(
    'kubeconfig-other-os',
    `the exec plugin ${quote(spec.command)} ${hasCrlf ? 'has Windows line ends' : `is built for ${system}`}`,
    {
      origin: error.origin,
      evidence: [`It is ${file}`],
      fix: hasCrlf
        ? 'Save the script with Unix line ends, for example with dos2unix.'
        : 'Install its build for this system.',
    },
  );
}

/** The plugin works here, but a client on PATH is a strict snap, for which it will not. */
export function examineConfinedClients(spec: ExecSpec, host: Host): Result[] {
  const snapFolders = pathFolders(host).filter((dir) => /\/snap\/bin\/?$/.test(dir));
  const confined = snapFolders.flatMap((dir) =>
    CLIENTS.filter((client) => {
      const manifest = contentOf(pathsOf(host).join(dir, '..', client, 'current/meta/snap.yaml')).toString();
      const isFirst = findCommand(client, host)?.file === pathsOf(host).join(dir, client);
      return isFirst && manifest !== '' && !/^confinement:\s*"?(?:classic|devmode)/m.test(manifest);
    }),
  );
  return confined.map((client) =>
    warning(
      'exec-hidden-by-sandbox',
      `${client} is a confined snap, and cannot run the exec plugin ${quote(spec.command)}`,
      {
        origin: spec.origin,
        fix: runOutside(client),
      },
    ),
  );
}
