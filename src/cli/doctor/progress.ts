import { writeFileSync } from 'node:fs';
import createSpinner from 'yocto-spinner';
import { printable } from '../../core/text.js';
import type { Progress } from '../../doctor/check.js';
import { colorsFor, note, widthOf } from '../output.js';

export interface Indicator {
  readonly onProgress: (progress: Progress) => void;
  readonly onHelperStderr: (chunk: Uint8Array) => void;
  stop(): void;
}

// A quick plugin is not worth a line of its own.
const ANNOUNCE_AFTER_MS = 1000;
const LOG_EVERY_MS = 2000;

/** A prompt or a device code has to reach the user even when stderr goes to a file, where it does not belong. */
function writeToTerminal(chunk: Uint8Array): void {
  try {
    if (process.stderr.isTTY) process.stderr.write(chunk);
    else writeFileSync('/dev/tty', chunk, { flag: 'r+' });
  } catch {
    // Nobody is there to read it.
  }
}

/** A spinner on a terminal. Elsewhere, a line now and then during a long wait. */
export function createIndicator(verbose: boolean): Indicator {
  const { stderr, env } = process;
  const animates = stderr.isTTY && env.TERM !== 'dumb' && !('CI' in env) && !verbose;
  const spinner = animates ? createSpinner({ handleSignals: false }) : undefined;
  let announcement: NodeJS.Timeout | undefined;
  let unlogged: string | undefined;
  let isMidLine = false;
  const log = (): void => {
    if (unlogged) note(colorsFor(stderr).dim(`${unlogged}...`));
    unlogged = undefined;
  };
  const logger = spinner ? undefined : setInterval(log, LOG_EVERY_MS).unref();
  const endPluginLine = (): void => {
    if (isMidLine) writeToTerminal(Buffer.from('\n'));
    isMidLine = false;
  };
  return {
    onProgress({ message, mayPrompt }) {
      clearTimeout(announcement);
      endPluginLine();
      unlogged = printable(message, widthOf(stderr) - 6);
      if (!spinner) return;
      // Each frame would wipe out a prompt that the plugin writes straight to the terminal.
      if (mayPrompt) {
        spinner.stop();
        announcement = setTimeout(log, ANNOUNCE_AFTER_MS).unref();
      } else spinner.start(unlogged);
    },
    onHelperStderr(chunk) {
      spinner?.stop();
      if (stderr.isTTY) log();
      writeToTerminal(chunk);
      isMidLine = chunk.at(-1) !== 0x0a;
    },
    stop() {
      clearTimeout(announcement);
      clearInterval(logger);
      endPluginLine();
      spinner?.stop();
    },
  };
}
