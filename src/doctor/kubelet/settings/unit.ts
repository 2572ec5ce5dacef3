import { parseAssignment } from './variables.js';
import { type Command, parseCommands, splitWord, type Word } from './words.js';

export interface Unit {
  /** What ExecStart runs, after any drop-in has replaced it. */
  readonly commands: readonly Command[];
  readonly environment: readonly [string, Word][];
  readonly environmentFiles: readonly string[];
}

export function isUnit(text: string): boolean {
  return /^[ \t]*(?:\[Service\]|ExecStart[ \t]*=)/m.test(text);
}

/** The `Key=value` lines, each with the lines that a backslash joins to it. Comments among those are passed over. */
function parseDirectives(text: string, file: string): { key: string; value: Word }[] {
  const directives: { key: string; lines: string[]; line: number }[] = [];
  let isContinued = false;
  for (const [index, written] of text.split('\n').entries()) {
    const row = written.trim();
    const isComment = /^[#;]/.test(row);
    if (isContinued) directives.at(-1)?.lines.push(isComment ? '\\' : row);
    else if (!isComment) {
      const [, key = '', value = ''] = /^(\w+)[ \t]*=(.*)/.exec(row) ?? [];
      directives.push({ key, lines: [value], line: index + 1 });
    }
    if (!isComment) isContinued = row.endsWith('\\');
  }
  return directives.map(({ key, lines, line }) => ({ key, value: { text: lines.join('\n'), origin: { file, line } } }));
}

/** A systemd unit, a drop-in, or both as `systemctl cat` prints them. */
export function parseUnit(text: string, file: string): Unit {
  const directives = parseDirectives(text, file);
  // An empty value clears those before it.
  const inForce = (name: string): Word[] => {
    const values = directives.filter(({ key }) => key === name).map(({ value }) => value);
    return values.slice(values.findLastIndex((value) => value.text.trim() === '') + 1);
  };
  return {
    commands: inForce('ExecStart').flatMap((value) => parseCommands(value.text, value.origin)),
    environment: inForce('Environment').flatMap(splitWord).flatMap(parseAssignment),
    environmentFiles: inForce('EnvironmentFile').map((value) => value.text.trim().replace(/^-/, '')),
  };
}
