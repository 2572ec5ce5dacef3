// Writes V8's code cache for the built command line. V8 compiles a function at its first call, and caches only what it
// has compiled. Loading a cache takes time in proportion to its size.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { compile } from '../../src/cli/launcher.js';

/** Makes the launcher save the cache of each file that has one, when its command has ended. */
const SAVE_AT_EXIT = `const vm = require('node:vm');
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, { filename: options.filename });
    const save = () => require('node:fs').writeFileSync(options.filename + '.cache', this.createCachedData());
    if (options.cachedData) process.on('exit', save);
  }
};`;

const KUBECONFIG = `apiVersion: v1
kind: Config
current-context: a
contexts:
  - name: a
    context: { cluster: a, user: a }
clusters:
  - name: a
    cluster:
      server: "https://a.invalid"
users:
  - name: a
    user:
      token: a
`;

/** Every function of a small file. */
export function cacheWhole(file: string): void {
  setFlagsFromString('--no-lazy');
  const script = compile(readFileSync(file), file);
  setFlagsFromString('--lazy');
  writeFileSync(`${file}.cache`, script.createCachedData());
}

/** The functions of `file` that one command calls. The command must open no connection. */
export function cacheCommand(file: string, args: readonly string[]): void {
  const home = mkdtempSync(join(tmpdir(), 'kubecred-build-'));
  writeFileSync(join(home, 'save.cjs'), SAVE_AT_EXIT);
  writeFileSync(join(home, 'config'), KUBECONFIG, { mode: 0o600 });
  writeFileSync(`${file}.cache`, '');
  const command = ['--require', './save.cjs', resolve('dist/cli/main.js'), ...args, '--kubeconfig', 'config'];
  const { stderr } = spawnSync(process.execPath, command, { cwd: home, env: { HOME: home }, encoding: 'utf8' });
  rmSync(home, { recursive: true });
  if (statSync(`${file}.cache`).size === 0) throw new Error(`No code cache was written for ${file}:\n${stderr}`);
}
