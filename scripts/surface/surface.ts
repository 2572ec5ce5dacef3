import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { loadWholeProgram } from '../../src/cli/program.js';
import { catalogue } from '../../src/core/codes/index.js';
import { describeDeclarations, exportedNames } from './declarations.js';

const LIB = fileURLToPath(new URL('../../dist/lib/', import.meta.url));
const ENTRY_POINTS = { kubecred: 'index.d.ts', 'kubecred/client-node': 'client-node/index.d.ts' };

/** The types of what commands print as JSON. */
const JSON_SHAPES: Readonly<Record<string, readonly [file: string, type: string]>> = {
  'doctor -o json': ['index.d.ts', 'Report'],
};

function describeCommand(command: Command, parents: string): string[] {
  const name = `${parents} ${command.name()}`.trim();
  const words = command.registeredArguments.map(
    ({ required, variadic }) => (required ? 'ARG' : '[ARG]') + (variadic ? '...' : ''),
  );
  const flags = command.options.flatMap(({ short, long, required, mandatory, argChoices }) =>
    [short, long].flatMap((flag) =>
      flag
        ? (argChoices ?? [required ? 'VALUE' : '']).map((value) =>
            `${name} ${flag} ${value}${mandatory ? ' (required)' : ''}`.trim(),
          )
        : [],
    ),
  );
  return [[name, ...words].join(' '), ...flags, ...command.commands.flatMap((child) => describeCommand(child, name))];
}

/** All that programs may rely on, as lines, by part. It reads the built library. */
export async function describeSurface(): Promise<Record<string, string[]>> {
  const parts = {
    exports: Object.entries(ENTRY_POINTS).flatMap(([entry, file]) => {
      const names = exportedNames(LIB + file);
      return [...names.map((name) => `${entry} exports ${name}`), ...describeDeclarations(LIB + file, names)];
    }),
    commands: describeCommand(await loadWholeProgram(), ''),
    codes: Object.values(catalogue).flatMap(Object.keys),
    json: Object.entries(JSON_SHAPES).flatMap(([command, [file, type]]) =>
      describeDeclarations(LIB + file, [type]).map((line) => `${command}: ${line}`),
    ),
  };
  return Object.fromEntries(Object.entries(parts).map(([part, lines]) => [part, [...new Set(lines)].sort()]));
}

export function recordOf(part: string): URL {
  return new URL(`../../test/surface/${part}.txt`, import.meta.url);
}

export function readRecord(part: string): string[] {
  return existsSync(recordOf(part)) ? readFileSync(recordOf(part), 'utf8').split(/\r?\n/).filter(Boolean) : [];
}
