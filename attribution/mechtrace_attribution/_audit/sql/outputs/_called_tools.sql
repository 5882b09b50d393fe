-- One row for each tool that was called and each distinct thing that its calls showed of the mapping file's fields.
SELECT DISTINCT tool_name, mapped_fields FROM _spans WHERE tool_name IS NOT NULL
