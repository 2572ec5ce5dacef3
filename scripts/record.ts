// npm run record. Adds what is new to the record of the public surface, and writes the page of codes. A line that no
// longer holds is left in the record, so that the test fails until the break is undone or CHANGELOG.md names it.
import { writeFileSync } from 'node:fs';
import { CODES_PAGE, formatCodesPage } from './surface/codes-page.js';
import { describeSurface, readRecord, recordOf } from './surface/surface.js';

for (const [part, lines] of Object.entries(await describeSurface())) {
  writeFileSync(recordOf(part), `${[...new Set([...readRecord(part), ...lines])].sort().join('\n')}\n`);
}
writeFileSync(CODES_PAGE, formatCodesPage());
