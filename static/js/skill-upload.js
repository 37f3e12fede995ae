// A form sends only the names of a folder's files, so their paths go beside them.
const form = document.getElementById("skill-upload");

form?.addEventListener("change", ({ target }) => {
  const { zip, folder, paths } = form.elements;
  if (target === zip) folder.value = "";
  if (target === folder) zip.value = "";
  paths.value = [...folder.files].map((file) => file.webkitRelativePath).join("\n");
  const { most } = folder.dataset;
  folder.setCustomValidity(folder.files.length > most ? `This folder has over ${most} files. Upload it as a zip.` : "");
});
