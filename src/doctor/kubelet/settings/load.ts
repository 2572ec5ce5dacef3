import { readdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { KubecredError, systemCode } from '../../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../../core/files.js';
import { quote } from '../../../core/text.js';
import { abortable, withDeadline } from '../../../core/wait.js';
import { type ProgramFlags, settingOf } from './flags.js';
import { KUBELET_FIELDS } from './manifest.js';
import type { Program, Setting, ProgramSettings } from './settings.js';
import { loadBeside, loadProgramSource, parseYamlSource, type Source, toText } from './sources.js';

const OPTIONS: Readonly<Record<Program, string>> = {
  'kube-apiserver': '--apiserver-flags',
  kubelet: '--kubelet-config',
};

const WHERE: Readonly<Record<Program, string>> = {
  'kube-apiserver':
    'Pass the static pod manifest (with kubeadm, /etc/kubernetes/manifests/kube-apiserver.yaml), or the whole unit:\n  systemctl cat kube-apiserver > kube-apiserver.txt',
  kubelet:
    'Pass the KubeletConfiguration (with kubeadm, /var/lib/kubelet/config.yaml), or the whole unit:\n  systemctl cat kubelet > kubelet.txt',
};

/** A kubelet's defaults are strict with a configuration file, and open without one. */
const DEFAULTS: Readonly<Record<string, { readonly file: string; readonly flags: string }>> = {
  'anonymous-auth': { file: 'false', flags: 'true' },
  'authentication-token-webhook': { file: 'true', flags: 'false' },
  'authorization-mode': { file: 'Webhook', flags: 'AlwaysAllow' },
  'enable-debugging-handlers': { file: 'true', flags: 'true' },
};

const PATHS = new Set(['kubelet-client-certificate', 'client-ca-file', 'kubeconfig', 'config', 'config-dir']);
const MAX_DROP_INS = 64;

/** A relative path is taken from the folder of the file that holds it. */
function withFullPath(flag: string, setting: Setting | undefined): Setting | undefined {
  if (!setting?.value || !setting.origin || !PATHS.has(flag) || /^[$%{]/.test(setting.value)) return setting;
  return { ...setting, value: resolve(dirname(setting.origin.file), setting.value) };
}

async function loadConfiguration(file: string): Promise<ProgramFlags | undefined> {
  const text = await loadBeside(file);
  return text === undefined ? undefined : parseYamlSource('kubelet', text, file).configuration;
}

/** What --config and --config-dir name, laid over one another. Nothing unless all of it is on this machine. */
async function followConfiguration(command: ProgramFlags): Promise<ProgramFlags | undefined> {
  const [file, dir] = ['config', 'config-dir'].map((flag) => withFullPath(flag, command.values.get(flag))?.value);
  const names = dir ? await readdir(dir).catch(() => undefined) : [];
  const dropIns = names?.filter((name) => name.endsWith('.conf')).sort();
  if (!dropIns || dropIns.length > MAX_DROP_INS) return undefined;
  const layers = await Promise.all(
    [...(file ? [file] : []), ...dropIns.map((name) => join(dir ?? '', name))].map(loadConfiguration),
  );
  const [first] = layers;
  if (!first || !layers.every((layer) => layer !== undefined)) return undefined;
  return { ...first, values: new Map(layers.flatMap(({ values }) => [...values])) };
}

/** A mode that is misspelled must not pass for a strict one. */
function checkMode(mode: Setting | undefined): void {
  if (!mode || /^(?:Webhook|AlwaysAllow)$|[$%{]/.test(mode.value)) return;
  throw new KubecredError('kubelet-settings-invalid', `a kubelet has no authorization mode ${quote(mode.value)}`, {
    origin: mode.origin,
    fix: 'Write it exactly so:\n  authorization:\n    mode: Webhook',
  });
}

async function kubeletSettings(file: string, { command, configuration: given }: Source): Promise<ProgramSettings> {
  const configuration = given ?? (command && (await followConfiguration(command)));
  const hasUnseenFile = !configuration && ['config', 'config-dir'].some((flag) => command?.values.get(flag)?.value);
  const get = (flag: string): Setting | undefined => {
    if (!KUBELET_FIELDS.includes(flag)) return command && settingOf(command, flag);
    const written = command?.values.get(flag);
    if (written || hasUnseenFile) return written;
    if (configuration) return settingOf(configuration, flag, DEFAULTS[flag]?.file);
    return command && settingOf(command, flag, DEFAULTS[flag]?.flags);
  };
  checkMode(get('authorization-mode'));
  const followed = given ? undefined : configuration?.origin?.file;
  const unseen = hasUnseenFile
    ? `${file} names a configuration file that could not be read on this machine`
    : undefined;
  return {
    source: followed ? `${file} (with ${followed})` : file,
    isLocal: true,
    caveat:
      unseen ??
      (command?.isComplete
        ? undefined
        : "Not all of the kubelet's flags were seen, and a flag overrides its configuration file"),
    get: (flag) => withFullPath(flag, get(flag)),
  };
}

async function read(program: Program, file: string, timeout: number, signal: AbortSignal | undefined): Promise<string> {
  // It may be a pipe, as from <(systemctl cat kubelet).
  const timedOut = (): Error => Object.assign(new Error('timed out'), { code: 'it did not end in time' });
  try {
    return toText(await withDeadline(timeout, timedOut, signal, (limit) => abortable(readLimited(file, MIB), limit)));
  } catch (error) {
    signal?.throwIfAborted();
    const problem = systemCode(error) === 'EFBIG' ? 'it is over the limit of 1 MiB' : fileProblem(error);
    throw new KubecredError('kubelet-settings-unreadable', `cannot read ${OPTIONS[program]} ${file}: ${problem}`, {
      fix: WHERE[program],
    });
  }
}

/** Reads the file that the user gave for a program, and those that it names if they are on this machine. */
export async function loadSettings(
  program: Program,
  file: string,
  timeout: number,
  signal?: AbortSignal,
): Promise<ProgramSettings> {
  const text = await read(program, file, timeout, signal);
  const invalid = (evidence: string[]): KubecredError =>
    new KubecredError('kubelet-settings-invalid', `${OPTIONS[program]} ${file} holds no settings of ${program}`, {
      evidence,
      origin: { file },
      fix: WHERE[program],
    });
  if (program === 'kubelet' && /^\s{0,9}kubelet flag|\bFLAG: --/.test(text)) {
    throw invalid(["A kubelet's own list of its flags shows defaults where its configuration file decides"]);
  }
  const source = await loadProgramSource(program, text, file);
  const { command, configuration } = source;
  if (program === 'kubelet' && (command ?? configuration)) return kubeletSettings(file, source);
  if (command) {
    const caveat = command.isComplete ? undefined : `${file} might not show all of the API server's flags`;
    return { source: file, isLocal: true, caveat, get: (flag) => withFullPath(flag, settingOf(command, flag)) };
  }
  const other = program === 'kubelet' ? 'kube-apiserver' : 'kubelet';
  const swapped = await loadProgramSource(other, text, file);
  if (swapped.command ?? swapped.configuration)
    throw invalid([`It holds those of ${other}, which go with ${OPTIONS[other]}`]);
  throw invalid(text.trim() === '' ? ['It is empty'] : []);
}
