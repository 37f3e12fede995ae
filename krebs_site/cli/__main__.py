from krebs_site.cli import main

main(prog_name="krebs")
