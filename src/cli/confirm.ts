import { createInterface } from 'node:readline/promises';
import { usageError } from '../core/error.js';

/** Asks a yes-or-no question. Anything but yes is no. Without a terminal, the command needs `--yes`. */
export async function confirm(question: string, signal?: AbortSignal): Promise<boolean> {
  if (!process.stdin.isTTY) {
    throw usageError('this needs your consent, and there is no terminal to ask on', 'Pass --yes to continue.');
  }
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => prompt.on('close', () => resolve('')));
  try {
    const answer = await Promise.race([prompt.question(`${question} [y/N] `, { signal }).catch(() => ''), closed]);
    return /^y(?:es)?$/i.test(answer.trim());
  } finally {
    prompt.close();
  }
}
