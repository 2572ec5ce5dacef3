import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { planSchema } from '../../src/cli/link/plan-json.js';
import { whoamiSchema } from '../../src/cli/login/whoami-report.js';
import { loadWholeProgram } from '../../src/cli/program.js';
import { catalogue } from '../../src/core/codes/index.js';
import { statusReportSchema } from '../../src/gateway/agent/protocol.js';
import { issuedListSchema } from '../../src/issue/list.js';
import { orphanSchema } from '../../src/link/admin/orphans.js';
import { CONSUMER_NAMES } from '../../src/link/consumers/names.js';
import { listingSchema } from '../../src/link/report.js';
import { contextListSchema } from '../../src/renew/list.js';
import { describeDeclarations, exportedNames } from './declarations.js';
import { describeSchema } from './schemas.js';

export const LIB = fileURLToPath(new URL('../../dist/types/', import.meta.url));
export const ENTRY_POINTS = {
  kubecred: 'index.d.ts',
  'kubecred/client-node': 'client-node/index.d.ts',
  'kubecred/eks': 'eks/index.d.ts',
  'kubecred/gke': 'gke/index.d.ts',
  'kubecred/aks': 'aks/index.d.ts',
};

/** What commands print for `-o json`. */
function describeJson(): string[] {
  const shapes = {
    doctor: describeDeclarations(LIB + ENTRY_POINTS.kubecred, ['Report']),
    'agent status': describeSchema(statusReportSchema),
    'link list --orphans': describeSchema(orphanSchema),
    list: describeSchema(contextListSchema),
    'link apply --dry-run': describeSchema(planSchema),
    whoami: describeSchema(whoamiSchema),
    'issue list': describeSchema(issuedListSchema),
    'link list': describeSchema(listingSchema),
  };
  return Object.entries(shapes).flatMap(([command, lines]) => lines.map((line) => `${command}: ${line}`));
}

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
  const aliases = command.aliases().map((alias) => `${parents} ${alias} (alias)`);
  return [
    [name, ...words].join(' '),
    ...aliases,
    ...flags,
    ...command.commands.flatMap((child) => describeCommand(child, name)),
  ];
}

/** All that programs may rely on, as lines, by part. It reads the built library. */
export async function describeSurface(): Promise<Record<string, string[]>> {
  const parts = {
    exports: Object.entries(ENTRY_POINTS).flatMap(([entry, file]) => {
      const names = exportedNames(LIB + file);
      return [...names.map((name) => `${entry} exports ${name}`), ...describeDeclarations(LIB + file, names)];
    }),
    commands: [
      ...describeCommand(await loadWholeProgram(), ''),
      ...CONSUMER_NAMES.map((name) => `kubecred link add --for ${name}`),
    ],
    codes: Object.values(catalogue).flatMap(Object.keys),
    json: describeJson(),
  };
  return Object.fromEntries(Object.entries(parts).map(([part, lines]) => [part, [...new Set(lines)].sort()]));
}

export function recordOf(part: string): URL {
  return new URL(`../../test/surface/${part}.txt`, import.meta.url);
}

export function readRecord(part: string): string[] {
  return existsSync(recordOf(part)) ? readFileSync(recordOf(part), 'utf8').split(/\r?\n/).filter(Boolean) : [];
}

/**
 * Callers see no change when a parameter is destructured differently, when an option accepts a further type, or when
 * a command's last argument becomes a list.
 */
export function stillHolds(recorded: string, current: string): boolean {
  const [before = '', after = ''] = [recorded, current].map((line) => line.replace(/\{ [\w, ]+ \}(?=\??:)/g, '_'));
  const asList = before.replace(/ ARG$/, ' [ARG]...');
  return (
    before === after ||
    asList === after ||
    (/^\w+Options\.\w+\?: /.test(before) && after.startsWith(before.replace(/;$/, ' | ')))
  );
}
