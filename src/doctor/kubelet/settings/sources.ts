import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { decodeText } from '../../../core/encoding.js';
import { readBeside } from './beside.js';
import { isYaml, parseManifests } from './documents.js';
import { findFlags, type ProgramFlags, looksLike, parseProgramFlags, parseFlagz } from './flags.js';
import { configurationFlags, containerFlags } from './manifest.js';
import type { Program } from './settings.js';
import { isUnit, parseUnit } from './unit.js';
import { expand, parseAssignments, type UnitVariables } from './variables.js';
import { type Command, parseCommands, splitWord, type Word, withScripts } from './words.js';

/** What one file holds for one program. */
export interface Source {
  readonly command?: ProgramFlags;
  readonly configuration?: ProgramFlags;
}

const MAX_ENVIRONMENT_FILES = 16;
/** How a program starts each line when it logs its flags. */
const LOGGED_FLAG = 'FLAG: --';

const kubeadmSchema = v.object({ apiVersion: v.pipe(v.string(), v.startsWith('kubeadm.k8s.io/')) });

/** Text with plain line ends, and no Markdown fence. A process's own `cmdline` has NULs between its arguments. */
export function toText(bytes: Buffer): string {
  return decodeText(bytes)
    .replace(/\r\n?/g, '\n')
    .replace(/^```\w*$/gm, '')
    .replaceAll('\0', ' ');
}

/** A file that the user's file names, if it is on this machine. */
export function loadBeside(file: string): Promise<string | undefined> {
  return readBeside(file).then(toText, () => undefined);
}

/** Variables alone are a part of a command line, unless they hold a flag that only the whole would have. */
function variableFlags(program: Program, variables: UnitVariables): ProgramFlags | undefined {
  const flags = parseProgramFlags([...variables.values()].flatMap(splitWord));
  const isNamed = program === 'kubelet' && [...variables.keys()].some((name) => name.startsWith('KUBELET_'));
  const fits = looksLike(program, flags) || (isNamed && flags.values.size > 0 && !looksLike('kube-apiserver', flags));
  return fits ? { ...flags, isComplete: flags.isComplete && flags.values.has('etcd-servers') } : undefined;
}

function commandFlags(
  program: Program,
  commands: readonly Command[],
  variables: UnitVariables,
): ProgramFlags | undefined {
  return findFlags(program, expand(commands.flatMap(withScripts), variables));
}

async function unitFlags(program: Program, text: string, file: string): Promise<ProgramFlags | undefined> {
  const { commands, environment, environmentFiles } = parseUnit(text, file);
  const fromFiles = await Promise.all(
    environmentFiles.slice(0, MAX_ENVIRONMENT_FILES).map(async (name): Promise<[string, Word][]> => {
      const path = resolve(dirname(file), name);
      return parseAssignments(parseCommands((await loadBeside(path)) ?? '', { file: path }));
    }),
  );
  const variables = new Map([...environment, ...fromFiles.flat()]);
  return commands.length > 0 ? commandFlags(program, commands, variables) : variableFlags(program, variables);
}

export function parseYamlSource(program: Program, text: string, file: string): Source {
  const manifests = parseManifests(text, file);
  // kubeadm adds a client CA and more to the KubeletConfiguration in its own input.
  const isInput = manifests.some(({ value }) => v.is(kubeadmSchema, value));
  const configurations = program === 'kubelet' ? manifests.map((one) => configurationFlags(one, !isInput)) : [];
  return {
    command: manifests.map((manifest) => containerFlags(program, manifest)).find(Boolean),
    configuration: configurations.find(Boolean),
  };
}

/** Finds a program's settings in a manifest, a configuration file, a unit, a script or a plain list of flags. */
export async function loadProgramSource(program: Program, text: string, file: string): Promise<Source> {
  if (isUnit(text)) return { command: await unitFlags(program, text, file) };
  if (isYaml(text)) return parseYamlSource(program, text, file);
  const flagz = parseFlagz(text, file);
  if (flagz) return program === 'kube-apiserver' ? { command: flagz } : {};
  if (text.includes(LOGGED_FLAG)) {
    const rows = text
      .split('\n')
      .map((row) => (row.includes(LOGGED_FLAG) ? row.slice(row.indexOf(LOGGED_FLAG) + 'FLAG: '.length) : ''));
    // The log may have been cut, but what it shows includes the flags that are unset.
    const flags = findFlags(program, parseCommands(rows.join('\n'), { file }));
    return { command: flags && { ...flags, isComplete: false } };
  }
  const commands = parseCommands(text, { file });
  const variables = new Map(parseAssignments(commands));
  // `KUBELET_ARGS=--a --b` sets a variable, and starts nothing.
  const others = commands.filter((command) => !/^\w+=\s*(?:--|\\|$)/.test(command[0]?.text ?? ''));
  return { command: commandFlags(program, others, variables) ?? variableFlags(program, variables) };
}
