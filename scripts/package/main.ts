// npm run package [-- FOLDER]. Makes the single executable for this platform from dist/, and on Linux the image.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { buildExecutable } from './executable.js';
import { buildImage } from './image.js';
import { findNodeLicense, requireStandaloneNode } from './node.js';

function report(file: string): void {
  console.log(`${file}  ${(statSync(file).size / 1e6).toFixed(0)} MB`);
}

requireStandaloneNode();
const folder = resolve(process.argv[2] ?? 'release');
const executable = join(folder, process.platform === 'win32' ? 'kubecred.exe' : 'kubecred');
const [license, image] = [join(folder, 'LICENSE'), join(folder, 'kubecred-image.tar')];
mkdirSync(folder, { recursive: true });
// So that a failed build leaves no older file to be taken for its result.
for (const file of [executable, image]) rmSync(file, { force: true });

const licenses = ['LICENSE', 'dist/NOTICES.txt', findNodeLicense()].map((file) => readFileSync(file, 'utf8'));
writeFileSync(license, licenses.join(`\n${'='.repeat(80)}\n\n`));

const work = mkdtempSync(join(tmpdir(), 'kubecred-package-'));
try {
  await buildExecutable(executable, work);
  report(executable);
  if (process.platform === 'linux') {
    buildImage(image, { executable, license }, work);
    report(image);
  }
} finally {
  rmSync(work, { recursive: true, force: true });
}
