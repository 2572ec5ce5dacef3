import { MIB } from '../../../core/files.js';
import { type Command, splitWord, type Word } from './words.js';

export type UnitVariables = ReadonlyMap<string, Word>;

const REFERENCE = /\$(?:(\w+)|\{(\w+)\}|\((\w+)\))/g;
const WHOLE_WORD = /^\$(?:(\w+)|\{(\w+)\}|\((\w+)\))$/;

export function parseAssignment({ text, origin }: Word): [string, Word][] {
  const [, name, value = ''] = /^(\w+)=(.*)/s.exec(text) ?? [];
  return name ? [[name, { text: value, origin }]] : [];
}

/** The `NAME=VALUE` lines of a script or an environment file. Unquoted, a value runs to the end of its line. */
export function parseAssignments(commands: readonly Command[]): [string, Word][] {
  return commands.flatMap((command) => {
    const words = command[0]?.text === 'export' ? command.slice(1) : command;
    return parseAssignment({ text: words.map(({ text }) => text).join(' '), origin: words[0]?.origin });
  });
}

/** Puts in the variables that are known, once. Others stay as written. */
export function expand(commands: readonly Command[], variables: UnitVariables): Command[] {
  // Many references to one long value must not fill the memory.
  let budget = 2 * MIB;
  const valueOf = (...names: (string | undefined)[]): Word | undefined => {
    const value = variables.get(names.find(Boolean) ?? '');
    budget -= value?.text.length ?? 0;
    return budget < 0 ? undefined : value;
  };
  const expandWord = (word: Word): Word[] => {
    const whole = valueOf(...(WHOLE_WORD.exec(word.text)?.slice(1) ?? []));
    if (whole) return splitWord(whole);
    const text = word.text.replace(REFERENCE, (written, a, b, c) => valueOf(a, b, c)?.text ?? written);
    return [{ ...word, text }];
  };
  return commands.map((command) => command.flatMap(expandWord));
}
