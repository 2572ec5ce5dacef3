import { basename } from 'node:path';
import picocolors from 'picocolors';
import type { Cluster, RunOptions, RunResult, Scratch } from '../lab/index.js';
import { shellCommand } from '../src/core/shell-command.js';

export interface ShowOptions extends RunOptions {
  /** The demo stops if the command succeeds although it is meant to fail, or the reverse. */
  readonly fails?: boolean;
}

/** What a chapter plays on. The cluster has a controller manager wherever the lab's binaries include one. */
export interface Stage {
  readonly cluster: Cluster;
  /** Commands run in its folder, with the built `kubecred` and the lab's `kubectl` on its PATH. */
  readonly scratch: Scratch;
  say(text: string): void;
  /** Prints a command that has run in the background, and what it printed. */
  print(line: string, output: string): void;
  /** Prints a command, runs it for real, and prints what it printed. */
  show(command: readonly [string, ...string[]], options?: ShowOptions): Promise<RunResult>;
}

/** Each file of `chapters/` exports one as `chapter`. They play in the order of their file names. */
export interface Chapter {
  readonly title: string;
  play(stage: Stage): Promise<void>;
}

export function createStage(cluster: Cluster, scratch: Scratch): Stage {
  const { bold, dim, isColorSupported } = picocolors;
  return {
    cluster,
    scratch,
    say: (text) => console.log(`\n${dim(text.replace(/^/gm, '# '))}`),
    print: (line, output) => console.log(`${bold(`$ ${line}`)}\n${output.trim()}`),
    async show([program, ...args], { fails = false, ...options } = {}) {
      const line = shellCommand(basename(program), ...args).replaceAll(`${scratch.dir}/`, '');
      console.log(bold(`$ ${line}`));
      const env = { FORCE_COLOR: isColorSupported ? '1' : '0', ...options.env };
      const result = await scratch.run(program, args, { ...options, env });
      const printed = (result.stdout.trimEnd() + (result.stdout && '\n') + result.stderr).trimEnd();
      if (printed) console.log(printed);
      if ((result.code !== 0) !== fails) throw new Error(`Expected ${line} to ${fails ? 'fail' : 'succeed'}`);
      return result;
    },
  };
}
