import picocolors from 'picocolors';
import { formatOrigin, type KubecredError } from '../core/error.js';

export type Colors = ReturnType<typeof picocolors.createColors>;

/** Colour goes to a terminal only, unless NO_COLOR or FORCE_COLOR says otherwise. */
export function colorsFor(stream: NodeJS.WriteStream): Colors {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  const wanted = FORCE_COLOR ? FORCE_COLOR !== '0' : stream.isTTY && TERM !== 'dumb';
  return picocolors.createColors(Boolean(wanted) && !NO_COLOR);
}

/** Only a terminal gets wrapped lines, so that a pipe can be searched. */
export function widthOf(stream: NodeJS.WriteStream): number {
  return stream.isTTY && stream.columns > 0 ? Math.max(stream.columns, 40) : Infinity;
}

/** Loading it takes about 40 ms, so that waits for the first line that is too long. The command is built as CommonJS. */
function breakLine(line: string, width: number): string[] {
  const { default: wrapAnsi }: typeof import('wrap-ansi') = require('wrap-ansi');
  return wrapAnsi(line, width).split('\n');
}

/** Breaks prose at spaces. A line that starts with two spaces is there to be pasted, and stays whole. */
export function wrap(text: string, width: number): string[] {
  const isWhole = (line: string): boolean => line.length <= width || line.startsWith('  ');
  return text.split('\n').flatMap((line) => (isWhole(line) ? line : breakLine(line, width)));
}

/** A result. */
export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: object): void {
  print(JSON.stringify(value, null, 2));
}

/** Progress or advice, which never mixes with results. */
export function note(text: string): void {
  process.stderr.write(`${wrap(text, widthOf(process.stderr)).join('\n')}\n`);
}

export function noteWarning(text: string): void {
  note(`${colorsFor(process.stderr).yellow('warning:')} ${text}`);
}

let showStacks = false;

/** From here on, an internal error is printed with its stack. */
export function enableStacks(): void {
  showStacks = true;
}

export function printError(error: KubecredError): void {
  printProblem('error:', error);
}

/** A failure that the command goes on after. */
export function printWarning(error: KubecredError): void {
  printProblem('warning:', error);
}

function printProblem(
  label: 'error:' | 'warning:',
  { message, code, origin, evidence, fix, details }: KubecredError,
): void {
  const { red, yellow, bold, dim } = colorsFor(process.stderr);
  const width = widthOf(process.stderr);
  const indented = (text: string): string[] => wrap(text, width - 2).map((line) => `  ${line}`);
  const lines = [
    wrap(`${label} ${message} [${code}]`, width)
      .join('\n')
      .replace(label, label === 'error:' ? red(bold(label)) : yellow(label)),
    ...(origin ? [dim(`  at ${formatOrigin(origin)}`)] : []),
    ...evidence.flatMap(indented),
    ...(showStacks ? (details.stack ?? []).map((frame) => dim(`    at ${frame}`)) : []),
    indented(`fix: ${fix}`).join('\n').replace('fix:', bold('fix:')),
  ];
  process.stderr.write(`${lines.join('\n')}\n`);
}

/** Columns padded to their widest cell, as kubectl prints them. Cells must be printable, and may be coloured. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const { stripVTControlCharacters } = process.getBuiltinModule('node:util');
  const size = (cell = ''): number => (cell.includes('\x1b') ? stripVTControlCharacters(cell) : cell).length;
  const widths = (rows[0] ?? []).map((_, column) => rows.reduce((most, row) => Math.max(most, size(row[column])), 0));
  const pad = (cell: string, column: number): string => cell + ' '.repeat((widths[column] ?? 0) - size(cell));
  return rows.map((row) => row.map(pad).join('   ').trimEnd()).join('\n');
}
