// Needed only while tensorheap is a link to this checkout. A copy that installs it can delete this file.
export default { resolve: { preserveSymlinks: true } };
