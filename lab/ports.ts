import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { listen } from './listen.js';

/**
 * A loopback port that nothing listens on. It lies below the range that the kernel hands out, so it stays free unless
 * another lab draws the same number.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 30_000);
    try {
      await (await listen(createServer(), 'tcp', { port })).close();
      return port;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
}
