// Writes V8's code cache for the built command line. V8 compiles a function at its first call, and caches only what it
// has compiled. Loading a cache takes time in proportion to its size.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { CACHE_TRAILER, compile } from '../../src/cli/launcher.js';
import { createLoopbackCertificate } from '../../src/gateway/certificate.js';
import { formatKubeconfig, toBase64 } from '../../src/kubeconfig/write.js';

const REVIEW = JSON.stringify({ status: { userInfo: { username: 'a' } } });

/** Makes the launcher save the cache of each file that has one, when its command has ended. */
const SAVE_AT_EXIT = `const vm = require('node:vm');
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, { filename: options.filename });
    const save = () => require('node:fs').writeFileSync(options.filename + '.cache', this.createCachedData());
    if (options.cachedData) process.on('exit', save);
  }
};`;

/** Every function of a small file. */
export function cacheWhole(file: string): void {
  setFlagsFromString('--no-lazy');
  const script = compile(readFileSync(file), file);
  setFlagsFromString('--lazy');
  writeFileSync(`${file}.cache`, script.createCachedData());
  appendFileSync(`${file}.cache`, CACHE_TRAILER);
}

/** The functions of `file` that one command calls, against a loopback server that this starts. */
export async function cacheCommand(file: string, ...command: readonly string[]): Promise<void> {
  const { cert, key, ca } = await createLoopbackCertificate();
  const server = createServer({ cert, key: key.reveal() }, (_request, response) => response.end(REVIEW));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': toBase64(ca) };
  const home = mkdtempSync(join(tmpdir(), 'kubecred-build-'));
  try {
    writeFileSync(join(home, 'save.cjs'), SAVE_AT_EXIT);
    writeFileSync(join(home, 'config'), formatKubeconfig([{ name: 'a', cluster, user: { token: 'a' } }]));
    writeFileSync(`${file}.cache`, CACHE_TRAILER);
    const args = ['--require', './save.cjs', resolve('dist/cli/main.js'), ...command, '--kubeconfig', 'config'];
    await promisify(execFile)(process.execPath, args, { cwd: home, env: { HOME: home } });
    appendFileSync(`${file}.cache`, CACHE_TRAILER);
  } finally {
    server.close();
    rmSync(home, { recursive: true });
  }
}
