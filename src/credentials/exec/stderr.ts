import { StringDecoder } from 'node:string_decoder';
import { stripVTControlCharacters } from 'node:util';
import { type Host, writeToStderr } from '../../core/host.js';
import { printable, printableLines } from '../../core/text.js';
import { programName } from './call.js';

// The start of an escape sequence whose end is in the next chunk. A longer one is shown escaped.
// oxlint-disable-next-line no-control-regex -- it has to match the escape character
const UNFINISHED = /(?:\u001b(?:\[[\d;?]{0,32})?|\r)$/;

/**
 * Passes on what a plugin writes to stderr, at once, as plain text. On this process's own stderr each line starts
 * with the plugin's name, so that it cannot be taken for a message of kubecred or of the program that uses it.
 */
export function createStderrRelay(
  command: string,
  { onHelperStderr }: Host,
): { write: (chunk: Uint8Array) => void; end: () => void } {
  const label = onHelperStderr === writeToStderr ? `[${printable(programName(command), 40)}] ` : '';
  const decoder = new StringDecoder();
  let held = '';
  let isMidLine = false;
  return {
    write(chunk) {
      const all = held + decoder.write(chunk);
      held = UNFINISHED.exec(all.slice(-40))?.[0] ?? '';
      const plain = stripVTControlCharacters(all.slice(0, all.length - held.length)).replace(/\r\n?/g, '\n');
      const text = printableLines(plain, Infinity);
      if (!text) return;
      onHelperStderr(Buffer.from((isMidLine ? '' : label) + text.replace(/\n(?!$)/g, () => `\n${label}`)));
      isMidLine = !text.endsWith('\n');
    },
    end() {
      if (label && isMidLine) onHelperStderr(Buffer.from('\n'));
    },
  };
}
