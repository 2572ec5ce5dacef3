import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { findUnannounced } from '../../scripts/surface/changelog.js';
import { CODES_PAGE, formatCodesPage } from '../../scripts/surface/codes-page.js';
import { describeSurface, readRecord, stillHolds } from '../../scripts/surface/surface.js';
import { ROOT } from '../support/examples.js';

const surface = await describeSurface();
const without = (lines, others) => lines.filter((line) => !others.includes(line));

test.each(Object.keys(surface))('each of the recorded %s still holds, or CHANGELOG.md names it', (part) => {
  expect(readRecord(part)).not.toEqual([]);
  const gone = readRecord(part).filter((line) => !surface[part].some((current) => stillHolds(line, current)));
  expect(findUnannounced(part, gone, readFileSync(`${ROOT}CHANGELOG.md`, 'utf8'))).toEqual([]);
});

test.each([
  ['codes', 'link-lost', 'link-lost'],
  ['commands', 'kubecred link add --old VALUE', '--old'],
  ['commands', 'kubecred link add --for flux', 'flux'],
  ['commands', 'kubecred link export [ARG]...', 'export'],
  ['json', 'link list: .links[].state? = "ready"', 'state'],
  ['exports', 'kubecred/eks exports eks', 'eks'],
  ['exports', 'function connect(options?: ConnectOptions): Promise<Connection>;', 'connect'],
  ['exports', 'Target.auth: AuthSpec;', 'Target.auth'],
])('of the %s, %s is announced by `%s` alone', (part, line, name) => {
  expect(findUnannounced(part, [line], `Gone: \`the ${name}\`.`)).toEqual([]);
  expect(findUnannounced(part, [line], `${name}, \`${name}s\`, \`Target\``)).toEqual([`${name}, for: ${line}`]);
});

test.each(Object.keys(surface))('all %s are recorded, by npm run record', (part) => {
  expect(without(surface[part], readRecord(part))).toEqual([]);
});

test('the page of codes is that of the catalogue, and no code is in two areas', () => {
  const page = readFileSync(CODES_PAGE, 'utf8');
  expect(page).toBe(formatCodesPage());
  expect(page.match(/^- `/gm)).toHaveLength(surface.codes.length);
});

test('every link between the pages of the manual leads somewhere', () => {
  const pages = ['README.md', 'CONTRIBUTING.md', ...readdirSync(`${ROOT}docs`).map((name) => `docs/${name}`)];
  for (const page of pages.filter((name) => name.endsWith('.md'))) {
    for (const [, file, anchor] of readFileSync(ROOT + page, 'utf8').matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)) {
      const text = readFileSync(new URL(file, `file://${ROOT}${page}`), 'utf8');
      const anchors = [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
      if (anchor) expect(anchors, `${page} to ${file}`).toContain(anchor);
    }
  }
});
