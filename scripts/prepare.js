// npm runs this after `npm ci`, before `npm pack`, and when the package is installed from a git URL. In a global
// install it has put the dev dependencies elsewhere, so they are fetched here.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

if (!existsSync('node_modules/typescript')) {
  const flags = ['--global=false', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  execFileSync(process.execPath, [process.env.npm_execpath, 'ci', ...flags], { stdio: 'inherit' });
}
execFileSync(process.execPath, ['node_modules/tsx/dist/cli.mjs', 'scripts/build/main.ts'], { stdio: 'inherit' });
