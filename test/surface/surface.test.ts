import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CODES_PAGE, formatCodesPage } from '../../scripts/surface/codes-page.js';
import { describeSurface, readRecord, stillHolds } from '../../scripts/surface/surface.js';
import { ROOT } from '../support/examples.js';

const surface = await describeSurface();
const without = (lines, others) => lines.filter((line) => !others.includes(line));

test.each(Object.keys(surface))('none of the recorded %s is gone or changed', (part) => {
  expect(readRecord(part)).not.toEqual([]);
  expect(readRecord(part).filter((line) => !surface[part].some((current) => stillHolds(line, current)))).toEqual([]);
});

test.each(Object.keys(surface))('all %s are recorded, by npm run record', (part) => {
  expect(without(surface[part], readRecord(part))).toEqual([]);
});

test('the page of codes is that of the catalogue, and no code is in two areas', () => {
  const page = readFileSync(CODES_PAGE, 'utf8');
  expect(page).toBe(formatCodesPage());
  expect(page.match(/^\| `/gm)).toHaveLength(surface.codes.length);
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
