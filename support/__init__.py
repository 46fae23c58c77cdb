"""What every other folder needs: errors, settings, files and seeding."""
