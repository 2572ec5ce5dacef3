import type { Origin } from '../../../core/error.js';

/** One argument of a command, and where it was written. */
export interface Word {
  readonly text: string;
  readonly origin?: Origin;
}

export type Command = readonly Word[];

// A comment, a continued line, the end of a command, or a word. A quote that is never closed is an ordinary character.
const TOKEN = /(#[^\n]*)|(\\+[ \t]*\n)|([\n;&|])|((?:"[^"]*"|'[^']*'|\\(?![\\ \t]{0,80}\n)|[^\s;&|\\])+)/g;

function unquote(word: string): string {
  return word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2');
}

/**
 * Splits text much as a shell does, and runs nothing. Backslashes inside words stay, as Windows paths need. A line
 * that starts with a flag goes on from the one before, as in a pasted list.
 */
export function parseCommands(text: string, start?: Origin): Command[] {
  const commands: Word[][] = [];
  let line = start?.line ?? 1;
  let hasEnded = true;
  for (const [token, , , end, word] of text.replace(/\\{2,}(?!\\)/g, '\\').matchAll(TOKEN)) {
    if (end) hasEnded = true;
    // A lone dash is the mark of a YAML list.
    if (word && word !== '-') {
      const plain = unquote(word);
      if (commands.length === 0 || (hasEnded && !plain.startsWith('--'))) commands.push([]);
      commands.at(-1)?.push({ text: plain, origin: start && { file: start.file, line } });
      hasEnded = false;
    }
    line += token.split('\n').length - 1;
  }
  return commands;
}

/** The words inside one word, such as the value of a variable. */
export function splitWord({ text, origin }: Word): Word[] {
  return parseCommands(text, origin).flat();
}

/** The commands that this one hands to a shell with `-c`, or else itself. */
export function withScripts(command: Command): Command[] {
  const at = command.findIndex(
    ({ text }, index) => /^-[a-z]{0,8}c[a-z]{0,8}$/.test(text) && /\s/.test(command[index + 1]?.text ?? ''),
  );
  const script = at < 0 ? undefined : command[at + 1];
  return script ? parseCommands(script.text, script.origin) : [command];
}
