import { StringDecoder } from 'node:string_decoder';
import { maskPluginText } from '../../core/redact.js';

// A plugin that ends this soon asked nobody anything. If it failed, its last lines are in the report.
const HOLD_MS = 1000;
// A secret may arrive in pieces, so a line without its end is shown only once the plugin has paused, as at a prompt.
const PAUSE_MS = 250;
const MOST_CHARACTERS = 16 * 1024;

/** Passes on what a plugin says to its user, such as a prompt or a device code, without secrets. */
export function createStderrFilter(
  known: readonly string[],
  show: (chunk: Uint8Array) => void,
): { write(chunk: Uint8Array): void; close(): void } {
  const decoder = new StringDecoder();
  const started = performance.now();
  let pending = '';
  let room = MOST_CHARACTERS;
  let timer: NodeJS.Timeout | undefined;
  let lastWrite = 0;

  const flush = (): void => {
    const isPaused = performance.now() - lastWrite >= PAUSE_MS / 2;
    const end = isPaused ? pending.length : pending.lastIndexOf('\n') + 1;
    const text = pending.slice(0, end);
    pending = pending.slice(end);
    timer = pending ? setTimeout(flush, PAUSE_MS) : undefined;
    if (text) show(Buffer.from(maskPluginText(text, known)));
  };
  return {
    write(chunk) {
      const text = decoder.write(chunk);
      // A chunk is dropped whole, since half a secret would no longer be recognised.
      room -= text.length;
      if (room < 0) return;
      pending += text;
      lastWrite = performance.now();
      timer ??= setTimeout(flush, Math.max(started + HOLD_MS - lastWrite, PAUSE_MS));
    },
    close: () => clearTimeout(timer),
  };
}
