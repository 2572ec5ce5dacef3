// npm run bench [SUITE...]. Exits 1 if a target is missed.
import { spawnSync } from 'node:child_process';
import { readdir } from 'node:fs/promises';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import type { Figure, Suite } from './measure.js';

function isMet({ value, atLeast = -Infinity, atMost = Infinity }: Figure): boolean {
  return value >= atLeast && value <= atMost;
}

function formatFigure(figure: Figure): string {
  const { name, value, unit, atLeast, atMost, detail } = figure;
  const amount = (number: number): string => `${Number(number.toPrecision(3))}${unit ? ` ${unit}` : 'x'}`;
  const bounds = [
    atLeast !== undefined && `at least ${amount(atLeast)}`,
    atMost !== undefined && `at most ${amount(atMost)}`,
  ];
  const target = bounds.filter(Boolean).join(', ');
  const line = `  ${isMet(figure) ? 'ok    ' : 'MISSED'} ${name}: ${amount(value)}${target && ` (target: ${target})`}`;
  return detail ? `${line}\n           ${detail}` : line;
}

const known = (await readdir(new URL('suites', import.meta.url))).map((file) => file.replace(/\.ts$/, ''));
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !known.includes(name));
if (unknown) throw new Error(`There is no suite "${unknown}". There are: ${known.join(', ')}`);

async function runSuite(name: string): Promise<void> {
  console.log(`${name}, on Node ${process.version} and ${cpus().length} x ${cpus()[0]?.model}`);
  const { measure }: { measure: Suite } = await import(`./suites/${name}.js`);
  const figures = await measure();
  for (const figure of figures) console.log(formatFigure(figure));
  if (!figures.every(isMet)) process.exitCode = 1;
}

/** A process that earlier suites have made large is slow to start others, which would bring every ratio nearer to 1. */
function runInOwnProcess(name: string): void {
  const args = [...process.execArgv, fileURLToPath(import.meta.url), name];
  if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
}

const [only, ...others] = asked;
if (only && others.length === 0) await runSuite(only);
else (only ? asked : known).forEach(runInOwnProcess);
